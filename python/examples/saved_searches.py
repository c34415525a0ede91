"""Saved semantic searches over a feed of headlines. The first run downloads all-MiniLM-L6-v2 from Hugging Face."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import timely_knn as tk

MODEL = "Xenova/all-MiniLM-L6-v2"
SEARCHES = {"rates": "central banks and interest rates", "space": "space exploration", "football": "football results"}
FEED = [
    ("The Federal Reserve raises borrowing costs again", "business"),
    ("A probe lands on the far side of the Moon", "science"),
    ("Late goal wins the cup final for the visitors", "sport"),
    ("How to bake bread with a crisp crust", "food"),
    ("Buy now: a toy rocket for young astronauts", "advert"),
    ("Central bank holds interest rates as inflation cools", "business"),
]

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(texts: list[str]) -> NDArray[np.float32]:
    """The sum of each text's token vectors. Cosine ignores their length."""
    tokens = tokenizer.encode_batch(texts)
    ids, mask = np.array([text.ids for text in tokens]), np.array([text.attention_mask for text in tokens])
    vectors = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
    return np.asarray((vectors * mask[..., None]).sum(axis=1), np.float32)


with tk.Engine("cosine", last=10_000) as engine:
    engine.watch(list(SEARCHES), embed(list(SEARCHES.values())), k=1, radius=0.85, where="section <> 'advert'")
    for headline, section in FEED:
        changes = engine.push(embed([headline]), attributes={"section": section})
        for search in changes.query[changes.diff > 0]:
            print(f"New best match for {search}: {headline}")
