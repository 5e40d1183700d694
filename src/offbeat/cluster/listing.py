"""The files that a URL stands for: itself, those in a folder, or a glob's matches."""

import glob
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from offbeat.cluster.stores import check_bucket, full_name
from offbeat.errors import listing
from offbeat.io.sources import PARQUET, is_data

TEXT = (".csv", ".tsv", ".jsonl", ".ndjson")  # each may be gzipped


def _is_table(path: str) -> bool:
    return path.lower().endswith(PARQUET) or path.lower().removesuffix(".gz").endswith(TEXT)


@dataclass
class Listing:
    """The files to read, and what else was there."""

    files: Any  # an fsspec file system
    sizes: dict[str, int | None] = field(default_factory=dict)  # by path; None if the store does not tell
    others: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, files: Any, root: str) -> "Listing":
        """List what `root` stands for."""
        found = cls(files)
        files.invalidate_cache()
        try:
            entry = files.info(root)
        except FileNotFoundError:
            check_bucket(files, root)
            if glob.has_magic(root):
                found._add_matches(root)
            return found
        if entry["type"] == "directory" or (not _is_table(root) and files.isdir(root)):
            found._add_folder(root)
        else:
            found.sizes[root] = entry["size"]
        return found

    def _is_folder(self, entry: dict[str, Any]) -> bool:
        return bool(self.files.isdir(entry["name"]) if entry.get("islink") else entry["type"] == "directory")

    def _add_folder(self, folder: str) -> None:
        for path, entry in self.files.find(folder, detail=True).items():
            is_marker = path.rstrip("/") == folder or path.endswith("/")  # by which a store shows an empty folder
            if is_marker or not is_data(PurePosixPath(path[len(folder) :]).parts):
                continue
            if _is_table(path) and not self._is_folder(entry):
                self.sizes[path] = entry["size"]
            else:
                self.others.append(path)

    def _add_matches(self, pattern: str) -> None:
        """Take folders only if no file matches, or if they are named like Parquet files."""
        matches = self.files.glob(pattern, detail=True)
        searched = {str(parent) for path in matches for parent in PurePosixPath(path).parents}
        folders = []
        for path, entry in matches.items():
            is_note = not _is_table(path) and not is_data((PurePosixPath(path).name,))
            if is_note or path in searched or path.endswith("/"):
                continue
            if not self._is_folder(entry):
                self.sizes[path] = entry["size"]
            elif not pattern.endswith("**"):  # which matches all that is in the folder too
                folders.append(path)
        has_files = bool(self.sizes)
        for folder in folders:
            if has_files and not folder.lower().endswith(PARQUET):
                self.others.append(folder)
            else:
                self._add_folder(folder)

    def notice(self, paths: list[str], what: str) -> list[str]:
        """Return a notice that those of its paths, which are `what`, were passed over; or none if there are none."""
        names = [full_name(self.files, path) for path in paths]
        return [f"Passed over {len(names):,} {what}: {listing(names, 3)}."] if names else []
