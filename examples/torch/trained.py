"""Audits a trained text model in float16, tunes a policy file for it, and tries that file."""

import argparse
import contextlib
import pathlib
import sys
from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import mixprec.torch
import torch
import tqdm  # type: ignore[import-untyped]
import transformers

FLOAT16 = {"autocast": {"cpu": {"dtype": "float16"}}}
MAX_ERROR = 0.01
TOKENS = 48


def load(name: str) -> tuple[Any, Any]:
    """The model, in float32, and its tokenizer."""
    library: Any = transformers
    library.logging.set_verbosity_error()
    try:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = getattr(library, (config.architectures or ["AutoModel"])[0], library.AutoModel)
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = kind.from_pretrained(name, dtype=torch.float32)
    except (OSError, ValueError) as error:
        sys.exit(f"Could not get {name!r} as a text model: {error}")
    if model.main_input_name != "input_ids":
        sys.exit(f"{name!r} takes {model.main_input_name}, and this demo has only text.")
    model.config.use_cache = False
    return model.eval(), tokenizer


def passages(model: Any, tokenizer: Any, count: int) -> list[dict[str, torch.Tensor]]:
    """Batches of one passage each, from all over Python's language reference."""
    words = " ".join(topics.values()).split()
    batches = []
    for start in range(0, len(words), len(words) // count)[:count]:
        text = " ".join(words[start : start + TOKENS])
        ids = tokenizer(text, truncation=True, max_length=TOKENS, return_tensors="pt").input_ids
        batches.append({"input_ids": ids})
        if model.config.is_encoder_decoder:
            batches[-1]["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(ids)
    return batches


@contextlib.contextmanager
def progress(model: Any, title: str) -> Iterator[None]:
    """Counts the model's runs."""
    with (
        tqdm.tqdm(desc=title, unit=" runs", mininterval=1 if sys.stderr.isatty() else 20) as bar,
        model.register_forward_hook(lambda *_: bar.update() and None),
    ):
        yield


@torch.no_grad()
def count_not_finite(model: Any, batches: list[Any], policy: mixprec.Policy) -> int:
    with mixprec.torch.apply(model, policy), torch.autocast("cpu"):
        return sum(not model(**batch)[0].isfinite().all() for batch in batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a name on Hugging Face, or a folder")
    parser.add_argument("--output", type=pathlib.Path, default=".", help="the folder for the files")
    arguments = parser.parse_args()

    print(f"Loading {arguments.model!r}", flush=True)
    model, tokenizer = load(arguments.model)
    batches = passages(model, tokenizer, 24)
    known, fresh = batches[::2], batches[1::2]
    stem = pathlib.Path(arguments.model).resolve().name
    page, file = (arguments.output.resolve() / f"{stem}.{kind}" for kind in ("html", "json"))
    page.parent.mkdir(parents=True, exist_ok=True)

    with progress(model, "Auditing"):
        report = mixprec.torch.audit(model, known[:4], FLOAT16)
    report.save(page)
    print(report, end="\n\n", flush=True)

    with progress(model, "Tuning"):
        tuned = mixprec.torch.tune(model, known, FLOAT16, max_error=MAX_ERROR, progress=False)
    tuned.save(file)
    print(tuned, flush=True)

    with progress(model, "Trying the file"):
        before = count_not_finite(model, fresh, mixprec.Policy(FLOAT16))
        after = count_not_finite(model, fresh, mixprec.Policy.load(file))
    print(
        f"Of {len(fresh)} passages that tune did not see, {before} overflow in plain float16,",
        f"and {after} under the file.\nThe policy file is {file}\nThe audit's page is {page}",
    )


if __name__ == "__main__":
    main()
