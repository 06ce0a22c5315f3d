from ctxfold.text.words import is_chinese, terms


def test_english_is_stemmed_and_loses_its_stop_words():
    assert terms("The tests were failing") == terms("a test fails") == ["test", "fail"]


def test_an_identifier_is_found_whole_and_by_its_parts():
    assert terms("parseHTTPResponse") == ["parsehttpresponse", "pars", "http", "respons"]
    assert terms("src/user_db.py") == ["src/user_db.py", "src", "user", "db", "py"]


def test_chinese_is_segmented_also_next_to_latin_letters():
    assert {"项目", "预算", "phoenix", "5000"} <= set(terms("我们的Phoenix项目预算是5000元"))
    assert "的" not in terms("我们的项目")


def test_odd_text_is_just_text():
    assert terms("café\ud800\0naïve " + "x" * 500) == terms("Café naïve") != []


def test_the_language_is_told_despite_code_and_names():
    assert is_chinese("请把 ConnectionPool 的 timeout 改成三十秒")
    assert not is_chinese("Please book a table for two at the restaurant called 鼎泰丰 tonight.")
    assert not is_chinese("")
