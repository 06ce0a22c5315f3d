from ctxfold.reading.instructions import PERSONAL, STANDING, scores_of


def test_a_rule_stands_and_a_fact_about_the_user_is_also_personal():
    rule, fact, question = scores_of(["Never edit the lockfile.", "我对芒果过敏", "What time is it in Oslo?"])
    assert rule.standing > STANDING > question.standing
    assert fact.personal > PERSONAL > rule.personal
