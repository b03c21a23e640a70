"""Tiny random data sets, in the formats and dtypes of the ones that the projects are made for."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def image_pairs(root: Path, random: np.random.Generator) -> None:
    import h5py
    from PIL import Image

    for name, count in (("train.h5", 9), ("eval.h5", 2)):
        with h5py.File(root / name, "w") as file:
            for index in range(count):
                large = random.integers(0, 256, (40 + 4 * index, 56, 3), dtype=np.uint8)
                file[f"hr/{index}"], file[f"lr/{index}"] = large, large[::4, ::4]
    Image.fromarray(large).save(root / "picture.png")


def point_clouds(root: Path, random: np.random.Generator) -> None:
    folder = root / "modelnet40_normal_resampled"
    classes = [f"shape{index}" for index in range(40)]
    _write(folder / "modelnet40_shape_names.txt", "\n".join(classes))
    for split, first, count in (("train", 0, 20), ("test", 20, 5)):
        names = [f"{classes[index % 4]}_{index}" for index in range(first, first + count)]
        _write(folder / f"modelnet40_{split}.txt", "\n".join(names))
        for name in names:
            path = folder / name.partition("_")[0] / f"{name}.txt"
            path.parent.mkdir(exist_ok=True)
            np.savetxt(path, random.normal(size=(120, 6)), fmt="%.4f", delimiter=",")


def spectrograms(root: Path, random: np.random.Generator) -> None:
    beats = "".join(f"{0.1 + 0.2 * index:.1f}\t{index % 3 + 1}\n" for index in range(4))
    for dataset, parts in (("songs", ["train"] * 6 + ["val"] * 2), ("gtzan", ["test"])):
        notes = root / "data/annotations" / dataset
        _write(notes / "info.json", json.dumps({"has_downbeats": True}))
        _write(notes / "single.split", "".join(f"p{i}\t{part}\n" for i, part in enumerate(parts)))
        for index in range(len(parts)):
            _write(notes / f"annotations/beats/p{index}.beats", beats)
            folder = root / f"data/audio/spectrograms/{dataset}/p{index}"
            folder.mkdir(parents=True)
            np.save(folder / "track.npy", random.random((44 + index, 128)).astype(np.float16))


def sentences_and_bert(root: Path, random: np.random.Generator) -> None:
    """The model is a folder under the hub's name for it, so nothing is downloaded."""
    import torch
    import transformers

    labels, words = ["positive", "negative"], [f"w{index}" for index in range(30)]
    for split, count in (("Train", 20), ("Test", 7)):
        texts = (" ".join(random.choice(words, random.integers(4, 12))) for _ in range(count))
        rows = [{"text": text, "label": labels[index % 2]} for index, text in enumerate(texts)]
        _write(root / f"data/SST2_{split}.json", json.dumps(rows))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *labels, *words]
    folder = root / "bert-base-uncased"
    _write(folder / "vocab.txt", "\n".join(tokens))
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_attention_heads": 2}
    configuration = transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    transformers.BertModel(configuration).save_pretrained(folder)


def sensor_tables(root: Path, random: np.random.Generator) -> None:
    (root / "tables").mkdir()
    for name, rows, columns in (("train", 20, 25), ("test", 9, 25), ("test_label", 9, 1)):
        values = random.random((rows, columns)).round(0 if columns == 1 else 4)
        header = ",".join(["minute", *(f"feature_{index}" for index in range(columns))])
        table = np.column_stack([np.arange(rows), values])
        np.savetxt(root / f"tables/{name}.csv", table, "%g", ",", header=header, comments="")


def nothing(root: Path, random: np.random.Generator) -> None:
    """For a project whose tests make their own data."""
