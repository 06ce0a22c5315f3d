// Every word of the page, in English and Chinese. {0}, {1} and so on stand for values.

const LABELS = {
  otherLanguage: ["中文", "English"],
  light: ["Light", "浅色"],
  dark: ["Dark", "深色"],
  log: ["Log", "日志"],
  logWithMisses: ["{0} · misses: {1}", "{0} · 遗漏 {1} 次"],
  logCount: ["{0} logs", "{0} 份日志"],
  requestCount: ["{0} request(s)", "{0} 次请求"],
  messageCount: ["{0} message(s)", "{0} 条消息"],
  warningCount: ["{0} warning(s)", "{0} 条警告"],
  tokenCount: ["{0} token(s)", "{0} token"],

  advice: ["Recommended: {0}, with a budget of {1}", "推荐：{0}，预算 {1}"],
  adviceFigures: [
    "It costs {0} of the full history, and misses something in {1} of {2} requests.",
    "费用为完整历史的 {0}，{2} 次请求中有 {1} 次出现遗漏。",
  ],
  by_misses: [
    "Its misses are at or near the fewest, and nothing as good is much cheaper.",
    "它的遗漏最少或接近最少，同样好的方案中也没有明显更便宜的。",
  ],
  by_retention: [
    "Too few replies reuse anything to judge by misses. Nothing that retains as much is much cheaper.",
    "回复很少引用前文，无法凭遗漏判断；保留率相当的方案中没有明显更便宜的。",
  ],
  by_fits: [
    "Nothing had to be folded. A smaller budget would tell the strategies apart.",
    "无需任何折叠。调小预算才能看出各策略的差别。",
  ],
  noAdvice: ["No strategy fits every request. Try a larger budget.", "没有一种策略能容纳所有请求，请加大预算。"],
  caveat: [
    "The cost is simulated, for input only. The replies are the recorded ones: a real agent might have acted differently.",
    "费用为模拟值，仅含输入。回复取自原始记录，真实的智能体可能会有不同的做法。",
  ],
  unpriced: ["No prices are known, so costs are in input tokens at the full price.", "价格未知，费用以全价输入 token 数表示。"],
  prices: [
    "Per million tokens: ${0} input, ${1} cache read, ${2} cache write.",
    "每百万 token 输入 ${0}，读缓存 ${1}，写缓存 ${2}。",
  ],
  lacksFrame: [
    "Tool definitions, and a system prompt that the agent did not log, are not counted.",
    "工具定义和日志中没有的系统提示未计入。",
  ],

  strategy: ["Strategy", "策略"],
  column_strategy: ["Strategy", "策略"],
  column_budget: ["Budget", "预算"],
  column_cost: ["Input cost", "输入费用"],
  column_share: ["vs full", "对比 full"],
  column_misses: ["Misses", "遗漏"],
  column_retention: ["Retention", "保留率"],
  column_peak: ["Peak tokens", "峰值 token"],
  column_total: ["Total tokens", "总 token"],
  column_over: ["Over budget", "超预算"],
  column_folds: ["Folds", "折叠"],

  tokensTitle: ["Tokens in each request", "每次请求的 token 数"],
  costTitle: ["Cumulative input cost", "累计输入费用"],
  system: ["system", "系统提示"],
  tools: ["tools", "工具定义"],
  documents: ["documents", "文档"],
  warm: ["warm", "温层"],
  hot: ["hot", "热层"],
  recalled: ["recalled", "召回"],
  budget: ["budget", "预算"],
  fold: ["fold", "折叠"],
  miss: ["miss", "遗漏"],

  missesTitle: ["Misses", "遗漏"],
  missesNote: [
    "The recorded reply used a value or a line that this strategy would have had out of view.",
    "原始回复用到了某个值或某一行，而在此策略下模型看不到它。",
  ],
  noMisses: ["None: every value and line that the replies reused was in view.", "没有遗漏：回复用到的值和行都在模型视野内。"],
  wasIn: ["was in {0}", "原在 {0}"],
  wasInAndMore: ["was in {0}, and {1} more", "原在 {0}，另有 {1} 处"],
  missedHere: ["The reply used these, and they were out of view", "回复用到了以下内容，但模型看不到"],

  inspectorTitle: ["What the model would have seen", "模型会看到什么"],
  request: ["Request", "请求"],
  requestNumber: ["Request {0}", "第 {0} 次请求"],
  requestOf: ["Request {0} of {1}", "第 {0} 次请求，共 {1} 次"],
  sentOf: ["{0} tokens in place of {1}", "发送 {0} token，原为 {1}"],
  cachedCount: ["{0} from the cache", "缓存命中 {0}"],
  foldedHere: ["folded here", "此处发生折叠"],
  over: ["over the budget", "超出预算"],
  refused: ["It could not be built:", "无法生成请求："],
  previous: ["Previous request", "上一次请求"],
  next: ["Next request", "下一次请求"],
  nextMiss: ["Next miss", "下一处遗漏"],
  nextFold: ["Next fold", "下一次折叠"],
  original: ["Original", "原始历史"],
  sent: ["Sent", "实际发送"],
  nothing_original: ["Not in the history", "原始历史中没有"],
  nothing_sent: ["Nothing is sent here", "此处不发送任何内容"],
  noText: ["(no text)", "（无文本）"],

  role_system: ["system", "系统"],
  role_user: ["user", "用户"],
  role_assistant: ["assistant", "助手"],
  role_tool: ["tool", "工具"],
  role_state: ["state", "状态"],
  kept: ["sent unchanged", "原样发送"],
  reduced: ["reduced", "已精简"],
  dropped: ["dropped", "已丢弃"],
  folded: ["folded", "已折叠"],
  pinned: ["pinned", "已固定"],
  broughtBack: ["recalled", "已召回"],
  written: ["written by ctxfold", "由 ctxfold 生成"],
  frame_system: ["System prompt", "系统提示"],
  frame_tools: ["Tool definitions", "工具定义"],
  block_standing_instructions: ["Pinned instructions", "固定的指令"],
  block_folded_history: ["Summary and exact values", "摘要与准确值"],
  block_working_set: ["Working set", "工作现状"],
  block_recalled: ["Recalled excerpts", "召回的片段"],
  block_own: ["The message itself", "消息原文"],
  reply: ["the recorded reply", "原始回复"],
};

// The library gives its reasons in English. One that is not listed here is shown as it is.
const REASONS_IN_CHINESE = {
  "among the oldest rounds": "属于最早的几轮",
  "its standing instructions are pinned": "其中长期有效的指令已固定",
  "folded, and bears on the request": "已折叠，但与当前请求相关",
  "carries nothing": "没有实际内容",
  "needed for the work under way": "当前任务仍然需要",
  "large tool result": "工具结果过大",
  "older tool result": "较早的工具结果",
  "long message": "消息过长",
  "too large for the budget": "超出预算",
};

function say(key, ...values) {
  const label = LABELS[key]?.[state.language === "zh" ? 1 : 0] ?? key;
  return label.replace("(s)", String(values[0]) === "1" ? "" : "s").replace(/\{(\d)\}/g, (_, index) => values[index]);
}

function explain(reason) {
  if (state.language !== "zh") return reason;
  const translated = (part) => REASONS_IN_CHINESE[part] ?? part.replace(/^superseded by (.+)/, "已被 $1 取代");
  return reason.split("; ").map(translated).join("；");
}

const sentences = (...parts) => parts.filter(Boolean).join(state.language === "zh" ? "" : " ");
