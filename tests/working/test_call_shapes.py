"""The many ways in which agents read, change and fail to change a file."""

import json
import re

import pytest

import ctxfold
from tests.chats import text_of, user
from tests.working.work import NEW, OLD, SOURCE, history, numbered, step, working_set

PATH = "shop/price.py"
READ = step("Read", numbered(SOURCE), file_path=PATH)
EDITED = SOURCE.replace(OLD, NEW)
HUNK = f"@@\n def price_3(order):\n-{OLD}\n+" + NEW.replace("\n", "\n+") + "\n"
PATCH = f"*** Begin Patch\n*** Update File: {PATH}\n{HUNK}*** End Patch"
DIFF = f"--- a/{PATH}\n+++ b/{PATH}\n{HUNK}"


def bash(command, output="", **arguments):
    return step("bash", output, command=command, **arguments)


def is_current(shown, text=SOURCE):
    return text in shown and "may differ" not in shown and "delete" not in shown


@pytest.mark.parametrize(
    "read",
    [
        bash(f"cat {PATH}", json.dumps({"stdout": SOURCE, "stderr": "", "exit_code": 0}, indent=1)),
        bash(f"cat {PATH}", f"{SOURCE}\n[The command completed with exit code 0.]\n[Current working directory: /a]"),
        bash(f"cat {PATH}", f"Command: cat\nDirectory: (root)\nOutput: {SOURCE}\nError: (none)\nExit Code: 0"),
        bash("cat 'my shop/价格.py'", SOURCE),
        step("shell", SOURCE, command=["powershell.exe", "-NoProfile", "-Command", r"Get-Content -Raw shop\price.py"]),
        step("exec_command", f"Chunk ID: 1\nProcess exited with code 0\nOutput:\n{SOURCE}", cmd=f"cat {PATH}"),
        step("read_file", json.dumps({"path": PATH, "content": SOURCE}), path=PATH),
        step("read", f"{SOURCE}\n... (702 more lines not shown. Use offset=37 to continue reading)", path=PATH),
        step("str_replace_based_edit_tool", numbered(SOURCE, mark="\t"), command="view", path=PATH),
        step("str_replace_editor", command="create", path=PATH, file_text=SOURCE),
        step("读取文件", SOURCE, 路径=PATH),
        step("write_to_file", TargetFile=PATH, CodeContent=SOURCE),
        step("write_files", files=[{"path": PATH, "content": SOURCE}]),
    ],
)
def test_the_view_is_the_file_and_none_of_its_frame(read):
    assert re.search(rf"@@\n{re.escape(SOURCE.rstrip())}\n+</working_set>", working_set(read))


def test_a_search_with_context_is_a_view_with_its_numbers():
    found = "10:def price_3(order):\n11-" + OLD
    shown = working_set(bash(f"grep -n -A1 'def price_3' {PATH}", found))
    assert f"@@ lines 10-11, as of m3 @@\ndef price_3(order):\n{OLD}" in shown


@pytest.mark.parametrize(
    "other",
    [
        step("Read", "File unchanged since last read. Refer to the earlier result.", file_path=PATH),
        step("Read", "<system-reminder>Warning: the file is shorter.</system-reminder>", file_path=PATH, offset=900),
        step("open_in_editor", "Opened.", path=PATH),
        step("count_words", "words 84\nlines 36", path=PATH),
        step("get_file_info", "size: 700\nmodified: today", path=PATH),
        bash(f"cat {PATH}", "def price_0(or…80 tokens truncated…rate 11\nend"),
        bash(f"cat {PATH}", json.dumps({"lines": ["a"], "code": 0})),
        bash(f"cp {PATH} /tmp/backup.py"),
        bash(f"sed -i 's/a/b/' other.py && python {PATH}"),
        bash("sed -i '$d' other.py"),
        bash("git checkout other.py"),
        bash("cp $(npm root -g)/a.json b.json", "Exit code 1"),
        bash("git commit -m 'Explain git checkout; rm shop/price.py'"),
        bash(f"git apply --check <<'EOF'\n{DIFF}EOF"),
        bash(f"rm {PATH}", "The user doesn't want to proceed with this tool use."),
        step("post_comment", body=DIFF),
        step("edit_file", path=PATH, edits=[{"oldText": OLD, "newText": NEW}], dryRun=True),
    ],
)
def test_what_neither_shows_nor_changes_a_file_leaves_its_view(other):
    shown = working_set(READ, other)
    assert is_current(shown.partition("File shop")[2])
    assert "system-reminder" not in shown


@pytest.mark.parametrize(
    "edit",
    [
        step("replace", TargetFile=PATH, TargetContent=OLD, ReplacementContent=NEW),
        step("修改文件", "修改成功", 路径=PATH, 旧内容=OLD, 新内容=NEW),
        step("Edit", file_path=r"shop\price.py", old_string=OLD, new_string=NEW),
        step("Edit", "Updated errors/failed.py", file_path=PATH, old_string=OLD, new_string=NEW),
        step("apply_patch", type="update_file", path=PATH, diff=HUNK),
        step("apply_patch", input=PATCH.replace("\n", "\r\n")),
        step("shell", command=["apply_patch", PATCH], workdir="/repo"),
        bash(f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
    ],
)
def test_an_edit_is_followed(edit):
    assert is_current(working_set(READ, edit), EDITED)


@pytest.mark.parametrize(
    "answer",
    [
        "String to replace not found in file.",
        "Found 2 matches of the string to replace.",
        "old_str must be unique",
        "ValueError: bad edit",
        '{"success": false, "reason": "locked"}',
        "未找到要替换的内容",
        "编辑失败：文件只读",
        "The user denied this operation.",
    ],
)
def test_an_edit_that_failed_is_not_applied(answer):
    shown = working_set(READ, step("edit", answer, path=PATH, old=OLD, new=NEW))
    assert SOURCE in shown
    assert NEW not in shown


def test_a_here_document_that_could_not_be_written_is_no_file():
    refused = bash(f"cat > {PATH} <<'EOF'\n{SOURCE}EOF\nls", f"Exit code 1\nbash: {PATH}: No such file or directory")
    assert "File shop" not in working_set(refused)


@pytest.mark.parametrize(
    "change",
    [
        bash("git checkout main && python other.py"),
        bash("ruff format . && pytest tests/test_a.py"),
        bash("sed -i.bak 's/a/b/' shop/*.py"),
        bash("grep -rl total . | xargs sed -i 's/total/sum/'"),
        bash("for f in $(ls); do sed -i 's/a/b/' \"$f\"; done"),
        bash("cp /tmp/price.py shop/"),
        bash("sed -i s/a/b/ $(git ls-files)"),
        bash("true; " * 400),
        bash(f"git apply -R <<'EOF'\n{DIFF}EOF"),
        bash(f"python - <<'EOF'\nopen('{PATH}', 'w').write('')\nEOF"),
        bash(f"sed -i 's/a/b/' {PATH}", path="/repo"),
        bash(f"rm {PATH} missing.py", "Exit code 1"),
        step("exec", input=f"await tools.apply_patch({json.dumps(PATCH)})"),
        step("python", code=f"Path('{PATH}').write_text('')"),
        step("transform", path=PATH, recipe="a\nb"),
        step("replace", path=PATH, search=r"\d+", replace="0", use_regex=True),
        step("write", path=PATH, content=("#" * 80 + "\n") * 5000),
        step("edit", "Error: old text not found", path=PATH, old=OLD, new=NEW),
        step("ls", f"a.py\n<system-reminder>\nNote: /repo/{PATH} was modified, by the user.</system-reminder>"),
        step("ls", f"a.py\n<system-reminder>\nNote: /repo/{PATH} changed on disk since.</system-reminder>"),
    ],
)
def test_no_change_leaves_the_old_view_as_current(change):
    assert re.search(r"File shop/price.py:\n@@ [^\n]*may differ", working_set(READ, change))


@pytest.mark.parametrize(
    "command", ["rm -r shop", "rm shop/*.py", f"git mv {PATH} cost.py", "ls; cd shop; rm price.py"]
)
def test_a_file_that_is_gone_is_not_shown(command):
    assert "def price_" not in working_set(READ, bash(command))


def test_files_of_one_name_are_kept_apart():
    reads = [bash("cat price.py", f"{SOURCE}# {folder}", workdir=f"/repo/{folder}") for folder in ("a", "b")]
    assert re.findall("File (.*):", working_set(*reads)) == ["/repo/a/price.py", "/repo/b/price.py"]
    writes = [step("write", path=path, content=f"{SOURCE}# {path}") for path in ("price.py", PATH)]
    assert re.findall("File (.*), which", working_set(*writes, bash("rm price.py"))) == ["price.py"]


def test_a_script_does_not_put_itself_in_doubt():
    script = "with open('other.py', 'w') as file:\n    file.write('fix.py was here')"
    assert is_current(working_set(bash(f"cat > fix.py <<'EOF'\n{script}\nEOF\npython fix.py")), script)


def test_windows_line_ends_survive_an_edit():
    read = step("read", SOURCE.replace("\n", "\r\n"), path=r"c:\repo\shop\price.py")
    old = f"def price_3(order):\n{OLD}"
    edit = step("edit", path="C:/repo/shop/price.py", old=old, new=f"def price_3(order):\n{NEW}")
    assert is_current(working_set(read, edit), EDITED.replace("\n", "\r\n").rstrip())


def test_a_hunk_takes_whole_lines():
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-x = 1\n*** End Patch"
    shown = working_set(step("read", "max = 10\nx = 1\ny = 2\n", path="a.py"), step("apply_patch", input=patch))
    assert is_current(shown, "@@\nmax = 10\ny = 2\n")


def test_an_edit_may_take_in_the_last_line_end():
    last = "    return order.total * 11.25  # rate 11\n"
    edit = step("edit", path=PATH, old=last, new="    return 0\n")
    assert is_current(working_set(step("read", SOURCE, path=PATH), edit), SOURCE.replace(last, "    return 0"))


def test_a_deleted_line_is_not_known_to_leave_an_empty_one():
    before, after = SOURCE.split(f"\n{OLD}\n")
    shown = working_set(READ, step("Edit", file_path=PATH, old_string=OLD, new_string=""))
    assert f"@@ lines 1-10, as of m3 @@\n{before}\n@@ part, as of m3 @@\n{after}" in shown


def test_adding_a_package_changes_the_manifest():
    read = step("read", '{\n  "name": "shop-front"\n}', path="web/package.json")
    assert "may differ" in working_set(read, bash("cd web && npm install left-pad"))


def test_lines_found_at_another_number_move_the_view():
    part = "\n".join(SOURCE.split("\n")[9:11])
    shown = working_set(READ, step("Read", numbered(part, 13), file_path=PATH, offset=13))
    assert "whole" not in shown
    assert "@@ lines 13-14, as of m5 @@" in shown


def test_the_built_in_tools_of_the_responses_format_are_followed():
    printed = [{"stdout": SOURCE, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    operation = {"type": "update_file", "path": PATH, "diff": HUNK}
    items = [
        user("Go."),
        {"type": "shell_call", "call_id": "s", "action": {"commands": [f"cat {PATH}"]}},
        {"type": "shell_call_output", "call_id": "s", "output": printed},
        {"type": "apply_patch_call", "call_id": "p", "status": "completed", "operation": operation},
        {"type": "apply_patch_call_output", "call_id": "p", "status": "completed", "output": "Done"},
    ]
    for filler in history()[3::2]:
        items += [{"role": "assistant", "content": filler["content"]}, user("Go on.")]
    assert is_current(text_of(ctxfold.fit(items, budget=8000).messages), f"@@\n{EDITED.rstrip()}")


def test_parallel_anthropic_calls_follow_the_error_flag():
    def use(number, name, **arguments):
        return {"type": "tool_use", "id": f"t{number}", "name": name, "input": {"file_path": PATH, **arguments}}

    calls = [use(0, "Read"), use(1, "Edit", old_string=OLD, new_string=NEW), use(2, "Write", content="gone = 1")]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{number}", "content": text, "is_error": number == 2}
        for number, text in enumerate((numbered(SOURCE), "ok", "no"))
    ]
    messages = [user("Go."), {"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    for filler in history()[3::2]:
        messages += [{"role": "assistant", "content": filler["content"]}, user("Go on.")]
    assert EDITED in text_of(ctxfold.fit(messages, budget=8000).messages)


@pytest.mark.parametrize(
    "later",
    [
        [step("track", todos=[{"content": "Round", "status": "completed"}])],
        [step("track", todos=[])],
        [step("wait", seconds=n) for n in range(80)],
    ],
)
def test_a_plan_that_is_over_goes(later):
    plan = step("track", todos=[{"content": "Round", "status": "pending"}])
    assert "Plan as of" in working_set(READ, plan)
    assert "Plan as of" not in working_set(READ, plan, *later)


def test_records_with_a_status_are_no_plan():
    assert "Plan as of" not in working_set(READ, step("update_orders", orders=[{"name": "A-17", "status": "shipped"}]))
