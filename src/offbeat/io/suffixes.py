"""File names that promise a format. A model or a report is not written under one that promises another."""

from pathlib import Path

from offbeat.errors import OffbeatError

KNOWN = {
    ".offbeat", ".onnx", ".pmml", ".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".hdf5", ".keras", ".pb", ".tflite",
    ".mlmodel", ".pkl", ".pickle", ".joblib", ".skops", ".npy", ".npz", ".gz", ".json", ".jsonl", ".yaml", ".yml",
    ".xml", ".csv", ".tsv", ".parquet", ".xlsx", ".html", ".pdf", ".docx", ".pptx", ".md", ".png", ".jpg", ".svg",
}  # fmt: skip


def _check(path: Path, own: str, how: str) -> None:
    if path.suffix.lower() in KNOWN - {own}:
        raise OffbeatError(f"Cannot write {path}: {how}, not as {path.suffix}. Name it {path.with_suffix(own).name}.")


def check_model_name(path: Path) -> None:
    """Refuse a name for a model that makes people and programs expect another format, such as ONNX."""
    _check(path, ".offbeat", "a model is saved in Offbeat's own format")


def check_report_name(path: Path) -> None:
    """Refuse a name for a report that makes people and programs expect another format, such as PDF."""
    _check(path, ".html", "a report is written as HTML")
