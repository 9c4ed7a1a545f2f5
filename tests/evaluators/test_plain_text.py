"""Checks compare what a person would read: strings without JSON's escapes, in NFC, in any script."""

import base64
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import sentence_bleu

from agentlens.core.values import WrittenWord
from agentlens.evaluators.base import Check
from agentlens.evaluators.json_data import unfenced
from agentlens.evaluators.patterns import Regex
from agentlens.evaluators.similarity import Bleu, Rouge
from agentlens.evaluators.text import Contains, EditDistance, ExactMatch, Label, StartsWith

DANGEROUS = {"plan": [{"step": 'first\nrun "rm -rf" in C:\\temp, café'}]}
IMAGE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9).decode()


@pytest.mark.parametrize(
    "output",
    [DANGEROUS, json.dumps(DANGEROUS), {"arguments": json.dumps(DANGEROUS)}, f"```json\n{json.dumps(DANGEROUS)}\n```"],
    ids=["structured", "json-text", "json-in-a-string", "fenced"],
)
def test_text_checks_see_the_strings_themselves(trial, output):
    found = [Contains(value=each) for each in ('"rm -rf"', "C:\\temp", "first\nrun", "café", '"step": "first')]
    found += [Regex(pattern=r'\brun\s"rm'), Regex(pattern="(?m)^run")]
    negated = trial([Check("no", each, negate=True) for each in found], output)
    assert [score.passed for score in negated.scores] == [False] * len(found)


@given(st.text(), st.text(min_size=1), st.booleans())
def test_any_string_of_an_output_is_found(score, key, text, as_json):
    output = {key: [text]}
    assert score(Contains(value=text), json.dumps(output) if as_json else output).passed


def test_a_text_that_is_not_json_keeps_its_backslashes(score):
    assert not score(Contains(value="a\nb"), r'print("a\nb")').passed
    assert score(Contains(value=r"a\nb"), {"text": "a\nb"}).passed


@pytest.mark.parametrize("image", [IMAGE, IMAGE.partition(",")[2]], ids=["url", "bare"])
def test_an_image_is_not_searched_for_words_and_does_not_fill_the_reason(score, image):
    missed = score(Contains(value=IMAGE[200:203]), {"chart": image, "text": "No idea."})
    assert not missed.passed and "No idea." in missed.reason and "iVBOR" not in missed.reason
    assert not score(ExactMatch(), image, image[:-8] + "AAAAAAA=").passed


def test_a_check_that_asks_about_base64_gets_it(score):
    assert score(Regex(pattern="^data:image/png;base64,[A-Za-z0-9+/]+=*$"), IMAGE).passed
    assert score(StartsWith(value="data:image/png"), IMAGE).passed


COMPARING = [ExactMatch, Contains, StartsWith, Label, EditDistance, Regex]


@pytest.mark.parametrize("kind", [*COMPARING, Rouge, Bleu])
@pytest.mark.parametrize("text", ["Malmö", "한국어", "Việt Nam"])
def test_composed_and_decomposed_letters_are_equal(score, kind, text):
    decomposed = unicodedata.normalize("NFD", text)
    assert score(kind(), text, decomposed).value == score(kind(), decomposed, text).value == 1
    assert score(kind(), "Malmo", text).value < 1


@pytest.mark.parametrize("kind", COMPARING)
def test_an_option_folds_punctuation(score, kind):
    typed, set_in_type = 'I can\'t - "no", 5 kg', "I can\u2019t \u2014 \u201cno\u201d\uff0c 5\u202fkg"
    folding = kind(fold_punctuation=True)
    assert score(folding, typed, set_in_type).value == score(folding, set_in_type, typed).value == 1
    assert score(kind(), set_in_type, typed).value < 1 and score(folding, typed.replace("'", ""), typed).value < 1


def test_folded_punctuation_in_a_pattern_stays_literal(score):
    pattern = Regex(pattern="wait\u2026\uff1f", fold_punctuation=True)
    assert score(pattern, "wait...?").passed and not score(pattern, "wait for it").passed


def test_the_options_of_exact_match_reach_the_strings_of_a_structure(score):
    output, expected = {"Malmo\u0308": [" CAN\u2019T "]}, {"Malmö": ["can't"]}
    assert score(ExactMatch(ignore_case=True, trim=True, fold_punctuation=True), output, expected).passed
    assert not score(ExactMatch(trim=True, fold_punctuation=True), output, expected).passed


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "passed"),
    [
        (ExactMatch(), True, WrittenWord("True"), True),
        (ExactMatch(), "True", WrittenWord("True"), True),
        (ExactMatch(), 1, WrittenWord("True"), False),
        (ExactMatch(), False, WrittenWord("NULL"), False),
        (ExactMatch(), '{"a": null}', {"a": WrittenWord("~")}, True),
        (Label(), True, "TRUE", True),
        (Label(), "False", "FALSE", True),
        (Label(), False, "TRUE", False),
        (Label(), "Yes", "YES", False),
    ],
)
def test_booleans_in_any_spelling(score, evaluator, output, expected, passed):
    assert score(evaluator, output, expected).passed is passed


@pytest.mark.parametrize("evaluator", [Rouge(), Rouge(variant="rouge2"), Bleu()], ids=["rougeL", "rouge2", "bleu"])
@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("Ваш заказ был отправлен вчера", "Ваш заказ был отправлен сегодня", "Погода нынче прекрасная"),
        ("您的订单昨天已经发货了", "您的订单今天已经发货了", "我不知道"),
        ("ごちゅうもんはきのうとどきました", "ごちゅうもんはきょうとどきました", "ワカラナイ"),
        ("คำสั่งซื้อของคุณถูกส่งแล้ว", "คำสั่งซื้อของคุณถูกส่งวันนี้", "ไม่ทราบ"),
        ("आपका ऑर्डर कल भेजा गया", "आपका ऑर्डर कल भेजा था", "मुझे नहीं पता"),
        ("تم شحن طلبك يوم أمس", "تم شحن طلبك يوم الأحد", "لا أعرف"),
        ("заказ 1001 был отправлен вчера", "заказ 1001 был отправлен сегодня", "1001 ошибка"),
    ],
    ids=["russian", "chinese", "japanese", "thai", "hindi", "arabic", "digits"],
)
def test_rouge_and_bleu_in_any_script(evaluator, text, near, far):
    assert evaluator.measure(text, text) == 1 > evaluator.measure(near, text) > 0.5 > evaluator.measure(far, text)


@given(st.text(), st.sampled_from([Rouge(), Rouge(variant="rouge2"), Bleu()]))
def test_equal_texts_score_one(score, text, evaluator):
    assert score(evaluator, text, text).value == 1


def test_texts_without_words_are_not_all_alike():
    assert Rouge().measure("👍", "👎") == Bleu().measure("👍", "👎") == 0


english = st.lists(st.sampled_from(["The", "cats", "cat's", "running", "run,", "$4.50", "a_b", "-"]), min_size=3)


@given(english.map(" ".join), english.map(" ".join))
def test_english_scores_as_in_the_reference_libraries(one, other):
    one, other = f"{one} end", f"{other} stop"
    assert Rouge().measure(one, other) == RougeScorer(["rougeL"], True).score(other, one)["rougeL"].fmeasure
    assert Bleu().measure(one, other) == sentence_bleu(one, [other]).score / 100


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ('Here:\n```json\n{"a": 1}\n```\nEnjoy.', '{"a": 1}'),
        ("```\r\n[1]\r\n```\r\n", "[1]"),
        ('```json {"a": 1}```', '{"a": 1}'),
        ('```json\n{"a": 1}```', '{"a": 1}'),
        ("~~~JSON\n[1]\n~~~", "[1]"),
        ("````md\n```\nx\n```\n````", "```\nx\n```"),
        ('```json\n{"code": "```x```"}\n```', '{"code": "```x```"}'),
        ('{"a": 1}', None),
        ('```json\n{"a": 1}', None),
        ("```\n[1]\n```\nor\n```\n[2]\n```", None),
    ],
)
def test_only_one_whole_code_block_is_unwrapped(text, content):
    assert unfenced(text) == (content or text)
