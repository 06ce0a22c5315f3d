// The library gives its reasons and warnings in English. These put them into Chinese, phrase by phrase and in this
// order. What none of them matches is shown as it is.

const REASONS = [
  [/among the oldest rounds/, "属于最早的几轮"],
  [/the record quotes from it/, "记录中有它的摘引"],
  [/folded, and bears on the request/, "已折叠，但与当前请求相关"],
  [/carries nothing/, "没有实际内容"],
  [/needed for the work under way/, "当前任务仍然需要"],
  [/large tool result/, "工具结果过大"],
  [/older tool result/, "较早的工具结果"],
  [/long message/, "消息过长"],
  [/too large for the budget/, "超出预算"],
  [/over the limit on images/, "图片数量超出上限"],
  [/superseded by (\S+?)(?=;|$)/, "已被 $1 取代"],
];

const OF_FILES = [
  [/Skipped 1 cut-off last line\./, "跳过了不完整的最后一行。"],
  [/Skipped (\d+) unreadable lines?, starting at (line \d+)\./, "跳过了 $1 行无法读取的内容，始于$2。"],
  [/Skipped (\d+) unknown parts?, starting at (.+?): (.*)\./, "跳过了 $1 处无法识别的内容，始于$2：$3。"],
  [/Left out (\d+) attachments? that the file only names\./, "有 $1 个附件在文件中只有名称，未计入。"],
  [/Left out (\d+) side-chain messages?: .*/, "略去了子智能体的 $1 条消息：它们有自己的上下文。"],
  [/Left out (\d+) messages? on abandoned branches\./, "略去了已放弃分支上的 $1 条消息。"],
  [/Undid (\d+) compactions? by the agent: .*/, "还原了智能体自己做的 $1 次压缩，改用原始消息。"],
  [/what stands before (line \d+) was skipped as a title/, "$1之前的内容被当作标题跳过"],
  [/a speaker inside a ``` block was read as text/, "代码块里的说话人被当作正文"],
  [/only one side speaks; .*/, "只有一方在说话；每条消息应在行首以“用户：”或“助手：”开头"],
  [/the provider holds the earlier part .*/, "更早的历史保存在服务商那里，未计入"],
  [/its documents are not sent, .*/, "存储中没有记录各次请求带了哪些文档，因此文档未计入。"],
  [/ is not understood, and passes through unread/, " 无法识别，已原样保留"],
  [/ is not understood, and is left out/, " 无法识别，已略去"],
  [/(?:the field|a part with) (?=['"])/, "字段 "],
  [/(?:a block|an item|an entry) of type /, "类型 "],
  [/^Skipped /, "已跳过 "],
  [/; ctxfold reads .*/, "；可读取的文件见 docs/cli.md"],
  [/ is no message: it has no "role"/, " 不是消息：缺少 role 字段"],
  [/a message needs a "role"/, "消息缺少 role 字段"],
  [/a message must be an object, such as /, "消息必须是对象，例如 "],
  [/the role (.+) is not known/, "无法识别角色 $1"],
  [/the message has (.+) in place of "content"/, "消息有 $1 字段，却没有 content"],
  [/no history here: .*"contents"|line 1: expected messages in JSON .*/, "没有找到对话历史"],
  [/holds no messages/, "没有消息"],
  [/holds no request to replay/, "没有可回放的请求"],
  [/not UTF-8 text; .*/, "不是 UTF-8 文本，请另存为 UTF-8"],
  [/not valid JSON: .*/, "不是有效的 JSON"],
  [/larger than the limit of (.+)/, "超过了 $1 的上限"],
  [/\bline (\d+)/g, "第 $1 行"],
  [/, column (\d+)/, "第 $1 列"],
  [/\bmessage (\d+)(?=[:：])/, "第 $1 条消息"],
  [/始于message /, "始于消息 "],
  [/no type (?=\()/, "无类型 "],
];

const OF_MENDING = [
  [/the history is mended/, "历史已自动修补"],
  [/call (\S+) has no result/, "调用 $1 没有结果"],
  [/(?:a|the) result has no call/, "有结果找不到对应的调用"],
  [/(?:a|the) result (?:does not follow|is not in the \w+ after) its call/, "结果没有紧跟在调用之后"],
  [/results must come before the other blocks/, "结果必须排在其他内容之前"],
  [/the result has no (?:content|'output')/, "结果没有内容"],
  [/the message is empty/, "有空消息"],
  [/a (?:text block|part) is empty/, "有空的文本块"],
  [/a call's id is missing or used twice|call id \S+ is used twice, .*/, "调用的 id 缺失、重复或不合规"],
  [/(?:a|the) call's (?:arguments are|input is|'args' is) not .*/, "调用参数的类型不对"],
  [/a tool message holds an image or a file/, "工具消息里有图片或文件"],
  [/a call of the current turn has no thought signature/, "本轮的调用缺少思考签名"],
  [/a call is followed by another assistant message/, "调用之后紧接着另一条助手消息"],
  [/a reply that makes calls is split .*/, "带调用的回复被拆成了多条"],
  [/the first message is not from the user|a call does not follow a user's turn/, "开头缺少用户的消息"],
  [/a system message must follow .*/, "系统消息的位置不对"],
  [/the reasoning is not followed by .*/, "推理之后缺少对应的消息或调用"],
  [/the reasoning has no 'summary'/, "推理缺少 summary 字段"],
  [/a server tool's call and result are not both there/, "服务端工具的调用和结果不成对"],
];

const OF_THE_RUN = [
  [/No prices are known for (.+), so costs /, "$1 的价格未知, so costs "],
  [/ names no model, so costs /, " 没有指明模型, so costs "],
  [/, so costs are in tokens\. .*/, "，费用以 token 数表示。加上 --model 或 --input-price 可换算成美元。"],
  [/A replay builds its requests with no model, .*/, "回放生成请求时不调用模型，因此不使用摘要模型和向量模型。"],
  [/Folding on every new message .*/, "每来一条消息就折叠，会改变每次请求的开头，无法利用提示缓存。到阈值再折叠通常更省钱。"],
  [/layers\.cold\.type is vector, .*/, "layers.cold.type 设为 vector，但没有设置向量模型，因此只按关键词召回。"],
  [/layers\.cold\.type is keyword, .*/, "layers.cold.type 设为 keyword，但设置了向量模型，因此也按语义召回。"],
  [/(\w+) at ([\d,]+) could not build ([\d,]+) of the requests\. The first: /, "$1 在预算 $2 下有 $3 次请求无法生成。第一次："],
  [/([\d,]+) tokens over the budget of ([\d,]+) in what cannot be shortened: /, "不可缩短的部分比预算 $2 多出 $1 token："],
  [/system prompt(?= \d)/, "系统提示"],
  [/tool definitions(?= \d)/, "工具定义"],
  [/provider state(?= \d)/, "服务商的状态"],
  [/\bpins(?= \d)/, "固定的指令"],
  [/(?<=(?:, |：))request(?= \d)/, "当前请求"],
  [/\b(?:messages|history)(?= \d)/, "消息"],
];

function explain(english) {
  if (state.language !== "zh") return english;
  const phrases = [...REASONS, ...OF_FILES, ...OF_MENDING, ...OF_THE_RUN, [/; /g, "；"], [/: /g, "："]];
  return phrases.reduce((text, [phrase, chinese]) => text.replace(phrase, chinese), english);
}
