from featopt.search.pooled.siblings import Siblings

REVIEWS = [f"The {x} was {y}." for x in ("food", "service") for y in ("fine", "cold", "slow")] * 5


def test_a_subject_gives_way_to_one_that_stands_in_the_same_places():
    siblings = Siblings([*REVIEWS, *["We parked outside today."] * 20, "The decor was fine."])
    assert siblings.of("The writer praises the Food.") == ["The writer praises the service."]
    assert siblings.of("The writer parked.") == []
    assert siblings.of("The text is about food and service.") == []


def test_texts_with_no_common_word_have_no_siblings():
    assert Siblings(["退款", ""]).of("The writer praises the food.") == []
