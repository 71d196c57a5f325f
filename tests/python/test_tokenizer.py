"""Token ids and decoded text against the `tokenizers` library."""

import json
import random
import unicodedata
from pathlib import Path

import pytest
from support.paths import wikitext
from support.qwen_tokenizer import qwen_tokenizer_folder
from support.sentencepiece_style import gemma_style, llama2_style, metaspace_style
from support.text_driver import TextDriver, assert_same
from support.tiny import smollm_snapshot
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN35_PATTERN = (
    CONTRACTIONS
    + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|"
    + SPACES
)
LLAMA3_PATTERN = (
    CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
)
BYTE_LEVEL = dict(type="ByteLevel", add_prefix_space=False, trim_offsets=False, use_regex=False)


def read_file(folder):
    return json.loads((folder / "tokenizer.json").read_text())


def split_by(pattern):
    split = dict(type="Split", pattern={"Regex": pattern}, behavior="Isolated", invert=False)
    return dict(type="Sequence", pretokenizers=[split, BYTE_LEVEL])


def added(content, token_id=0, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return dict(id=token_id, content=content, **off | flags)


def qwen35_style():
    return read_file(qwen_tokenizer_folder()) | dict(pre_tokenizer=split_by(QWEN35_PATTERN))


def llama3_style():
    """Lacks merges for some tokens, so that ignore_merges decides their ids."""
    file = read_file(qwen_tokenizer_folder())
    vocab, merges = file["model"]["vocab"], file["model"]["merges"]
    vocab |= {f"{number:03}": len(vocab) + number for number in range(1000)}
    kept = [" ".join(pair) for rank, pair in enumerate(merges) if rank % 7 != 6]
    file["model"] |= dict(merges=kept, ignore_merges=True)
    bos = "<|begin_of_text|>"
    single = [{"SpecialToken": dict(id=bos, type_id=0)}, {"Sequence": dict(id="A", type_id=0)}]
    template = dict(
        type="TemplateProcessing",
        single=single,
        pair=single,
        special_tokens={bos: dict(id=bos, ids=[len(vocab)], tokens=[bos])},
    )
    return file | dict(
        normalizer=None,
        pre_tokenizer=split_by(LLAMA3_PATTERN),
        added_tokens=[added(bos, len(vocab), special=True)],
        post_processor=dict(type="Sequence", processors=[BYTE_LEVEL, template]),
    )


def olmo_style():
    """Keeps the matches, and this pattern leaves some text out."""
    stage = split_by(LLAMA3_PATTERN.replace(r"\p{N}{1,3}|", ""))
    stage["pretokenizers"][0] |= dict(behavior="Removed", invert=True)
    return read_file(smollm_snapshot()) | dict(pre_tokenizer=stage)


def every_option():
    """What no one family uses: each flag of added tokens, whole numbers and a prefix space."""
    file = read_file(smollm_snapshot())
    file["added_tokens"] += [
        added("<l>", lstrip=True),
        added("<r>", rstrip=True, special=True),
        added("<b>", lstrip=True, rstrip=True, normalized=True),
        added("word", single_word=True),
        added("<w>", single_word=True, normalized=True),
        added("<w>x"),
        added("caf\u00e9", normalized=True),
        added("\u4e2d \u6587"),
    ]
    digits = dict(type="Digits", individual_digits=False)
    byte_level = BYTE_LEVEL | dict(add_prefix_space=True, use_regex=True)
    return file | dict(
        normalizer=dict(type="Sequence", normalizers=[dict(type="NFC")]),
        pre_tokenizer=dict(type="Sequence", pretokenizers=[digits, byte_level]),
    )


PUBLISHED = {"smollm2": smollm_snapshot, "qwen3": qwen_tokenizer_folder}
DERIVED = {
    "qwen3.5": qwen35_style,
    "llama3": llama3_style,
    "options": every_option,
    "olmo": olmo_style,
    "llama2": llama2_style,
    "llama2-normalized": lambda: llama2_style(normalized=True),
    "mistral": metaspace_style,
    "metaspace": lambda: metaspace_style("always", split=True),
    "gemma": gemma_style,
}


@pytest.fixture(scope="module", params=[*PUBLISHED, *DERIVED])
def pair(request, tmp_path_factory):
    """Our tokenizer and the reference, loaded from the same file."""
    if request.param in PUBLISHED:
        path = PUBLISHED[request.param]() / "tokenizer.json"
    else:
        path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
        path.write_text(json.dumps(DERIVED[request.param]()))
    reference = Tokenizer.from_file(str(path))
    with TextDriver() as ours:
        assert ours.ask("load", path=str(path)) == reference.get_vocab_size()
        yield ours, reference


@pytest.fixture(scope="module")
def driver():
    with TextDriver() as ours:
        yield ours


def characters(first, last):
    return [chr(code) for code in range(first, last + 1) if not 0xD800 <= code < 0xE000]


def reference_ids(reference, text, **options):
    return reference.encode_batch_fast([text], **options)[0].ids


ALPHABETS = [
    characters(0x00, 0x7F),
    characters(0x61, 0x7A),
    characters(0x80, 0x24F),
    characters(0x300, 0x36F),
    characters(0x370, 0x1FFF),
    characters(0x1100, 0x11FF) + characters(0xAC00, 0xAC38),
    characters(0x2000, 0x33FF),
    characters(0x4E00, 0x9FFF),
    characters(0xF900, 0xFFFF),
    characters(0x10000, 0x1FFFF),
    characters(0x2B700, 0x323FF),
    list("0123456789\u00bd\u0663\u2167"),
    list("    \t\n\n\r\x0b\x0c\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff"),
    ["'s", "'S", "'\u017f", "'T", "'re", "'LL", "'d", "'", " the", " Hello", "cafe\u0301", "word"],
]


def random_text(rng, extra):
    runs = (rng.choice([*ALPHABETS, extra]) for _ in range(rng.randrange(12)))
    return "".join("".join(rng.choices(run, k=rng.randint(1, 4))) for run in runs)


@pytest.mark.parametrize("split", ["test", "valid"])
def test_wikitext_gives_the_reference_ids(pair, split):
    ours, reference = pair
    text = wikitext(split).read_text()
    ids = ours.encode(text)
    assert len(ids) > 150_000
    assert_same(ids, reference_ids(reference, text))
    assert_same(
        ours.ask("decode", ids=ids, skip_special_tokens=False), reference.decode(ids, False)
    )


def test_random_unicode_gives_the_reference_ids(pair):
    ours, reference = pair
    rng = random.Random(1)
    tokens = [token.content for token in reference.get_added_tokens_decoder().values()]
    extra = sorted(tokens) + [token[:-1] for token in sorted(tokens)[:3]] + [" "] * 5
    for case in range(10_000):
        text, special = random_text(rng, extra), case % 2 == 0
        expected = reference.encode(text, add_special_tokens=special).ids
        assert_same(ours.encode(text, special), expected, text)


def test_code_gives_the_reference_ids_and_streams_as_it_was(pair):
    ours, reference = pair
    text = " " + Path(__file__).read_text() + "\t\t東京 🙂👩‍👩‍👧   \n"
    ids = ours.encode(text, add_special_tokens=False)
    assert_same(ids, reference_ids(reference, text, add_special_tokens=False))
    if reference.model.byte_fallback:
        assert_same(ours.ask("stream", ids=ids, skip_special_tokens=False).lstrip(" "), text[1:])


def test_any_ids_decode_like_the_reference(pair):
    ours, reference = pair
    rng = random.Random(2)
    size = reference.get_vocab_size()
    # The first ids hold single bytes, which make broken characters; the last ones have no token.
    pools = [range(300), range(size), range(size - 30, size + 5)]
    cases = [[rng.choice(rng.choice(pools)) for _ in range(rng.randrange(12))] for _ in range(2000)]
    # The reference prints these with the normalizer's space, even when it should skip them.
    added = reference.get_added_tokens_decoder().items()
    spaced = {id for id, token in added if token.normalized and reference.model.byte_fallback}
    for number, case in enumerate([list(range(size)), *cases]):
        ids = [id for id in case if id not in spaced]
        skip = number % 2 == 1
        expected = reference.decode(ids, skip_special_tokens=skip)
        decoded, streamed = (
            ours.ask(action, ids=ids, skip_special_tokens=skip) for action in ("decode", "stream")
        )
        if not reference.model.byte_fallback:
            assert_same(streamed, expected, ids)
        elif "\ufffd" in expected:
            # For one broken character the reference also gives up the whole ones around it.
            continue
        assert_same(decoded, expected, ids)
        # A stream goes on from its prompt, so it keeps its first space.
        assert streamed in (expected, " " + expected)


@pytest.mark.parametrize(
    "unit",
    ["a", " ", "7", "\n", "\u0301", "\u0301\u0323\u0334\u0345", " \n"],
    ids=["letters", "spaces", "digits", "newlines", "marks", "mixed-marks", "blank-lines"],
)
def test_long_runs_give_the_reference_ids(pair, unit):
    ours, reference = pair
    text = "e" + unit * (200_000 // len(unit)) + "x"
    assert_same(ours.encode(text), reference_ids(reference, text))


def test_a_file_as_people_save_it_reads_like_the_clean_one(driver, tmp_path):
    clean = smollm_snapshot() / "tokenizer.json"
    reference = Tokenizer.from_file(str(clean))
    text = "A text of more than four tokens, and 12 is a number."
    expected = reference.encode(text).ids
    reference.enable_truncation(4)
    reference.enable_padding(length=64)
    path = tmp_path / "tokenizer.json"
    path.write_text(reference.to_str(pretty=True) + "\n\n", encoding="utf-8-sig", newline="\r\n")
    driver.ask("load", path=str(path))
    assert driver.encode(text) == expected


@pytest.fixture(scope="module")
def all_characters():
    return "".join(characters(0, 0x10FFFF))


CATEGORIES = "L Lu Ll Lt Lm Lo M N Nd Nl No P Pc S Z"


@pytest.mark.parametrize(
    "pattern",
    [rf"\p{{{name}}}+" for name in CATEGORIES.split()]
    + [r"\s+", r"[^\S]+", r"\d+", r"[^\s\p{L}\p{N}]+", "(?i:[strevmld])", "(?i:s|t|r|e|v|m|l|d)"],
)
def test_each_class_holds_the_same_code_points(driver, all_characters, pattern):
    reference = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(all_characters)
    assert len(reference) > 2
    pieces = driver.ask("split", pattern=pattern, text=all_characters)
    assert_same(pieces, [piece for piece, _ in reference])


def test_digits_are_the_same_code_points(driver, all_characters):
    reference = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str(all_characters)
    assert_same(driver.ask("split", text=all_characters), [piece for piece, _ in reference])


def test_every_code_point_normalizes_like_the_reference(driver, all_characters):
    nfc = normalizers.NFC().normalize_str
    # Between marks of the highest and the lowest class, any other mark is reordered.
    among_marks = "".join(f"a\u0345{each}\u0334 " for each in all_characters)
    after_hangul = "".join(f"\uac00{each}\u1100{each}" for each in characters(0x1100, 0x11FF))
    decomposed = unicodedata.normalize("NFD", all_characters)
    for text in (all_characters, among_marks, after_hangul, decomposed):
        assert_same(driver.ask("nfc", text=text), nfc(text))


@pytest.mark.slow
def test_every_code_point_borders_added_tokens_like_the_reference(driver, tmp_path):
    # Only the space has a token, so the ids show just what was found and what was swallowed.
    model = dict(type="BPE", vocab={"\u0120": 0}, merges=[])
    tokens = [added("<w>", 1, single_word=True), added("<r>", 2, rstrip=True)]
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(dict(model=model, added_tokens=tokens, pre_tokenizer=BYTE_LEVEL)))
    driver.ask("load", path=str(path))
    text = "".join(f".<w>{each}.<r>{each} " for each in characters(0, 0x10FFFF))
    assert_same(driver.encode(text), reference_ids(Tokenizer.from_file(str(path)), text))
