import pytest

from ctxfold.folding.pins import Instruction, instructions_in

REPLACED = [
    ("The budget is 5000.", "budget is now 8000"),
    ("The hotel budget is $200.", "Actually the budget is now $250."),
    ("Our budget is $900.", "Raise the budget to $1,200."),
    ("The deadline is Friday.", "The deadline moved to next Monday."),
    ("Call me Sam.", "Actually, call me Samuel."),
    ("The project is called Phoenix.", "The project is now called Heron."),
    ("Always answer in French.", "From now on, reply in German."),
    ("Keep answers under 100 words.", "Keep answers under 300 words."),
    ("Always indent with tabs.", "forget what I said about tabs"),
    ("Always use tabs.", "Use spaces instead of tabs."),
    ("Use pnpm, not npm.", "Use npm, not pnpm."),
    ("Use tabs for indentation.", "Actually, use spaces for indentation."),
    ("Always use semicolons.", "Don't use semicolons anymore."),
    ("Never use emojis.", "You can use emojis now."),
    ("No emojis.", "Emojis are fine now."),
    ("Never use emojis.", "never use emojis!!"),
    ("Don't touch the tests, because they are generated.", "You may touch the tests now."),
    ("Always cite sources.", "No need to cite sources any more."),
    ("I'm vegetarian.", "I'm no longer vegetarian."),
    ("I'm vegetarian.", "I'm not vegetarian anymore"),
    ("I prefer tea over coffee.", "I prefer coffee over tea."),
    ("The budget is 5000.", "Forget the budget."),
    ("I live in Leeds.", "I live in York now."),
    ("预算不超过 5000 元", "预算改成 8000 元"),
    ("帮我订酒店，预算不超过500元", "预算提高到800元"),
    ("以后回答都用中文", "其实不用中文了"),
    ("请用中文回答", "以后用英文回答"),
    ("不要用表情符号", "现在可以用表情符号了"),
    ("叫我老周", "还是叫我周工吧"),
    ("项目叫凤凰", "项目改名叫青鸟"),
    ("截止日期是周五", "截止日期推迟到下周三"),
    ("回答不超过100字", "回答不超过300字"),
    ("缩进一律用制表符", "忘掉我之前说的缩进"),
    ("我吃素", "我不再吃素了"),
]
BOTH_HOLD = [
    ("My name is Ann Lee.", "Call me Annie."),
    ("Never deploy on Fridays.", "Always deploy by Friday."),
    ("The budget is at least 500.", "The budget is at most 900."),
    ("The deadline is Friday for the draft.", "The deadline is Monday for the slides."),
    ("Call me Sam in emails.", "Call me Boss in chat."),
    ("Never delete the logs.", "Avoid deleting logs."),
    ("I don't like trains.", "I don't use trains."),
    ("No emojis.", "Don't forget what I said about emojis."),
    ("我叫张伟", "叫我老张"),
    ("截止日期是周五交初稿", "截止日期是周一交终稿"),
    ("不要用表情", "别忘了我之前说的表情"),
    ("不要用表情", "不要取消表情的限制"),
    ("以后都用中文", "不要忘记之前说的中文"),
    ("The hotel budget is $200.", "The flight budget is $600."),
    ("The budget for food is $200.", "The budget for travel is now $600."),
    ("The budget is 5000.", "The food budget is 300."),
    ("The budget is 5000 and never book night flights.", "The budget is now 8000."),
    ("The budget is 5000 for the hotel.", "The budget is 900 for the flight."),
    ("I'm allergic to peanuts.", "I'm allergic to shellfish."),
    ("I'm allergic to nuts, shellfish and eggs.", "I'm no longer allergic to nuts."),
    ("Never use eval or exec.", "You can use eval now."),
    ("Never use eval.", "Actually, never use exec."),
    ("Never touch server 1.", "Never touch server 2."),
    ("Never use emojis.", "You can use emojis in commit messages."),
    ("Always use type hints.", "Don't use type hints in tests."),
    ("Always run the tests before pushing.", "You can push now."),
    ("Never run migrations.", "No need to run migrations."),
    ("Never push to main.", "You can push now."),
    ("Never delete files without asking.", "You can delete files."),
    ("Never commit secrets.", "You can commit now."),
    ("Always answer in French.", "Always write comments in English."),
    ("Keep answers under 100 words.", "Keep titles under 10 words."),
    ("Keep answers under 100 words.", "Keep answers under 3 paragraphs."),
    ("My dog is called Rex.", "My cat is called Tom."),
    ("Never deploy before the tests.", "Always deploy after the tests."),
    ("Always copy from staging to prod.", "Never copy from prod to staging."),
    ("If the build is red, never merge.", "If the build is green, always merge."),
    ("Use tabs in Makefiles.", "Use spaces instead of tabs."),
    ("I like jazz.", "Actually I like rock."),
    ("酒店预算不超过500元", "机票预算不超过2000元"),
    ("帮我订酒店，预算不超过500元", "帮我订机票，预算不超过2000元"),
    ("预算不超过5000元，不要红眼航班", "预算改成8000元"),
    ("我对花生过敏", "我对海鲜过敏"),
    ("我不吃香菜和葱", "我现在可以吃葱了"),
    ("回答用中文", "注释用英文"),
    ("不要用表情符号", "标题里可以用表情符号了"),
    ("不要提交密钥", "可以提交了"),
    ("不要删除日志", "不用删除日志了"),
]


def replaced(message, *pins):
    return [number for found in instructions_in(message, dict(enumerate(pins))) for number in found.replaces]


@pytest.mark.parametrize(("old", "new"), REPLACED)
def test_a_later_instruction_replaces_the_one_it_overrides(old, new):
    assert replaced(new, "Never force-push.", old, "我不喝酒") == [1]


@pytest.mark.parametrize(("old", "new"), BOTH_HOLD)
def test_a_pin_that_still_holds_is_not_replaced(old, new):
    assert replaced(new, old) == []


def test_a_correction_that_fits_two_pins_replaces_neither():
    pins = {1: "The hotel budget is $200.", 2: "The flight budget is $600."}
    assert instructions_in("The budget is now $900.", pins) == [Instruction("The budget is now $900.")]
    assert instructions_in("The flight budget is now $900.", pins)[0].replaces == (2,)


def test_an_exception_is_kept_beside_its_rule():
    exception = "You can use emojis in commit messages."
    assert instructions_in(exception, {4: "Never use emojis."}) == [Instruction(exception)]


@pytest.mark.parametrize("message", ["No need to hurry.", "You can go ahead now.", "不用再查了", "可以开始了"])
def test_a_waiver_with_nothing_to_lift_is_no_instruction(message):
    assert instructions_in(message, {1: "Never use emojis.", 2: "不要用表情符号"}) == []


def test_a_rule_comes_back_after_its_revocation():
    assert replaced("Never use emojis.", "You can use emojis now.") == [0]


def test_the_right_pin_is_found_among_thousands():
    pins = {number: f"Never touch table t{number}." for number in range(2000)}
    assert instructions_in("Never touch table t1234!", pins)[0].replaces == (1234,)


@pytest.mark.parametrize(
    ("old", "new"),
    [("The release is on March 11.", "Move the release to March 13."), ("参会人数是 120 人", "参会人数改成 136 人")],
)
def test_a_new_value_is_an_instruction_only_where_it_changes_a_pin(old, new):
    assert instructions_in(new, {7: old}) == [Instruction(new, (7,))]
    assert instructions_in(new, {}) == []
