"""The functions that a request offers: their names by server, and a search among them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from ctxfold.formats.base import Format
from ctxfold.formats.blocks import MARKER_KEYS, without
from ctxfold.formats.meter import Meter
from ctxfold.history import Json
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.json_codec import dump_json
from ctxfold.text.words import character_terms, search_terms

LEAST_SERVER = 4  # so many names with the same first word are taken for one server's
# BM25. A word of the name counts for several of the description, and one of the parameters for a part of one.
NAME_WEIGHT, PARAMETER_WEIGHT, CHARACTER_WEIGHT, SATURATION, LENGTH_WEIGHT = 3.0, 0.3, 0.3, 1.2, 0.75
SERVER_WEIGHT = 0.5  # of the best match on its server, for each tool: a task seldom needs only one of them
MEANING_WEIGHT = 0.7  # of the closest tool by meaning, against the best match by words
# Names are nearly always English, and requests and descriptions often are not.
_GLOSSARY = """
发送:send 邮件:email 邮箱:email 消息:message 短信:sms 搜索:search 查询:query 查找:find 获取:get
列出:list 创建:create 新建:create 生成:generate 添加:add 删除:delete 修改:edit 编辑:edit 更新:update
读取:read 写入:write 保存:save 移动:move 复制:copy 上传:upload 下载:download 运行:run 执行:execute
打开:open 关闭:close 取消:cancel 转换:convert 翻译:translate 计算:calculate 分析:analyze 比较:compare 推荐:recommend
预订:book 提交:commit 合并:merge 部署:deploy 点击:click 文件:file 文件夹:folder 目录:directory 文档:document
表格:table 图表:chart 图片:image 截图:screenshot 视频:video 音频:audio 音乐:music 幻灯片:slide 演示:presentation
网页:page 网站:website 浏览器:browser 链接:url 数据库:database 代码:code 仓库:repository 分支:branch 命令:command
进程:process 容器:container 日志:log 日历:calendar 日程:event 会议:meeting 提醒:reminder 任务:task 工单:ticket
笔记:note 评论:comment 用户:user 客户:customer 联系人:contact 订单:order 发票:invoice 支付:payment 退款:refund
商品:product 库存:inventory 价格:price 股票:stock 汇率:exchange 新闻:news 热榜:trending 热搜:trending 论文:paper
天气:weather 预报:forecast 地图:map 路线:route 地址:address 附近:nearby 酒店:hotel 航班:flight 火车:train
车票:ticket 车站:station 菜谱:recipe 电影:movie 游戏:game 时间:time 日期:date 报告:report
"""
_ENGLISH = dict(pair.split(":") for pair in _GLOSSARY.split())
_PREFIX = re.compile(r".+__|.+\.")  # as agents put a server's name before its tools'
_FIRST_WORD = re.compile(r"(?:mcp_)?[^_-]*")


class Catalogue:
    """Built once for a list of tools. Nothing is counted or indexed before it is needed."""

    def __init__(self, tools: Sequence[Json], wire: Format, meter: Meter) -> None:
        self.tools: dict[str, Json] = {}  # by name, in the caller's order
        wire.edit_functions(tools, self.tools.setdefault)
        self.has_recall_tool = self.tools.pop(RECALL_TOOL, None) is not None
        self.has_namespaces = any("." in name for name in self.tools)
        self.wire, self._meter = wire, meter

    def line(self, name: str) -> str:
        """The whole definition, under the name by which it is called."""
        function = without(self.wire.function_in(self.tools[name]), *MARKER_KEYS) | {"name": name}
        return dump_json(function)

    def tokens(self, name: str) -> int:
        return self._meter.text(self.line(name))

    def about(self, name: str) -> str:
        return f"{name}: {self.wire.function_in(self.tools[name]).get('description') or ''}"

    @cached_property
    def servers(self) -> dict[str, str]:
        """Each tool's, as the start of its name. Empty for an agent's own tools."""
        prefixed = {name: match[0] for name in self.tools if (match := _PREFIX.match(name))}
        first_words = {name: _FIRST_WORD.findall(name)[0] for name in self.tools if name not in prefixed}
        sizes = Counter(first_words.values())
        return {name: word if sizes[word] >= LEAST_SERVER else "" for name, word in first_words.items()} | prefixed

    def listing(self, names: Collection[str]) -> str:
        """One line for each server."""
        groups = defaultdict[str, list[str]](list)
        for name in sorted(names):
            groups[self.servers[name]].append(name)
        return "\n".join(
            f"{server}: {' '.join(name.removeprefix(server) for name in group)}"
            if _PREFIX.match(server)
            else " ".join(group)
            for server, group in groups.items()
        )

    def named(self, text: str) -> list[str]:
        """The tools whose names it has. In a text of nothing but names, a name may lack its server."""
        if text in self.tools:
            return [text]
        words = re.findall(r"[\w.-]*\w", text, re.ASCII)
        meanings = [[word] if word in self.tools else self._by_short_name.get(word) for word in words]
        if all(meanings) and not any(letter.isalpha() and not letter.isascii() for letter in text):
            return list(dict.fromkeys(name for names in meanings for name in names or ()))
        # In a subject, "search" or "fetch" is only a word.
        return [word for word in dict.fromkeys(words) if word in self.tools and not word.isalpha()]

    def ranked(self, text: str, cosines: Sequence[float] | None = None) -> list[str]:
        """The tools that match, best first. `cosines` are the text's with each tool's `about`."""
        scores = defaultdict[str, float](float)
        for term, weight in _terms(text).items():
            holders = self._index.get(term, {})
            rarity = math.log(1 + (len(self.tools) - len(holders) + 0.5) / (len(holders) + 0.5))
            for name, strength in holders.items():
                scores[name] += min(weight, 1) * rarity * strength
        if cosines and (spread := max(cosines) - (mean := sum(cosines) / len(cosines))) > 0:
            scale = MEANING_WEIGHT * max(scores.values(), default=1) / spread
            for name, cosine in zip(self.tools, cosines, strict=True):
                scores[name] += scale * max(cosine - mean, 0)
        best = {self.servers[name]: scores[name] for name in sorted(scores, key=scores.__getitem__)}
        for name, server in self.servers.items():
            scores[name] += SERVER_WEIGHT * (best.get(server, 0) if server else scores[name])
        return sorted((name for name in self.tools if scores[name]), key=lambda name: -scores[name])

    @cached_property
    def _by_short_name(self) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for name in self.tools:
            found[_PREFIX.sub("", name)].append(name)
        return found

    @cached_property
    def _index(self) -> dict[str, dict[str, float]]:
        """For each term, how strongly each tool has it."""
        counts = {name: _terms(self.about(name)) for name in self.tools}
        for name, terms in counts.items():
            parameters = without(self.wire.function_in(self.tools[name]), "name", "description")
            for text, weight in ((name, NAME_WEIGHT - 1), (" ".join(_words_in(parameters)), PARAMETER_WEIGHT)):
                for term, count in _terms(text).items():
                    terms[term] += weight * count
        usual = sum(sum(terms.values()) for terms in counts.values()) / max(len(counts), 1) or 1
        index = defaultdict[str, dict[str, float]](dict)
        for name, terms in counts.items():
            damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * sum(terms.values()) / usual)
            for term, count in terms.items():
                index[term][name] = count / (count + damping)
        return index


def _terms(text: str) -> defaultdict[str, float]:
    words = search_terms(text)
    if not text.isascii():
        words += search_terms(" ".join(_ENGLISH[word] for word in words if word in _ENGLISH))
    return defaultdict(float, {**Counter(words), **dict.fromkeys(character_terms(words), CHARACTER_WEIGHT)})


def _words_in(schema: Any) -> Iterator[str]:
    """The names and descriptions of its parameters, and the values that they may have."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in ("properties", "enum") and isinstance(value, dict | list):
            yield from map(str, value)
        if key == "description" and isinstance(value, str):
            yield value
        else:
            yield from _words_in(value)
