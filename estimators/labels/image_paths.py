"""Resolves the image paths in label files, which may have been written on another machine."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file

IMAGE_DIRECTORY_NAMES = ("images", "img1", "JPEGImages")
"""The conventional names of a dataset's image subdirectory."""


class ImageFinder:
    """Finds the image file in a footage directory that a label file refers to."""

    def __init__(self, directory: Path, *other_roots: Path) -> None:
        """Stores the directories that image paths in labels may be relative to.

        They are `directory`, its `images` and `images/default` subdirectories, and `other_roots`.
        """
        self._directory = directory
        self._roots = (directory, directory / "images", directory / "images/default", *other_roots)

    def find_by_name(self, labelled_name: str) -> Path:
        """Returns the image at the path `labelled_name`, or else the image with the longest matching path suffix.

        If no image matches, it returns a path that does not exist. If several match equally well, it raises
        `InvalidInputError`.
        """
        name = labelled_name.strip().replace("\\", "/")
        exact_path = next(filter(Path.is_file, (root / name for root in self._roots)), None)
        if exact_path:
            return exact_path
        target_path = PurePosixPath(unquote(name).lower())
        candidates = [path for path in self._paths_by_stem[target_path.stem] if path.name.lower() == target_path.name]
        for part_count in range(2, len(target_path.parts) + 1):
            target_parts = target_path.parts[-part_count:]
            matches = [path for path in candidates if tuple(map(str.lower, path.parts[-part_count:])) == target_parts]
            candidates = matches or candidates
        if len(candidates) > 1:
            raise InvalidInputError(
                f"The labels name {labelled_name}, which may be {candidates[0]} or {candidates[1]}. "
                "Give only the directory of the labelled images."
            )
        return candidates[0] if candidates else self._directory / name

    def find_by_stem(self, stem: str) -> Path | None:
        """Returns the image whose file name without its suffix is `stem`, or None unless there is exactly one."""
        candidates = self._paths_by_stem[stem.lower()]
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[Path]]:
        """All image paths under the image directory, by lower-case file stem."""
        paths_by_stem = defaultdict(list)
        for path in sorted(filter(is_image_file, find_image_directory(self._directory).rglob("*"))):
            paths_by_stem[path.stem.lower()].append(path)
        return paths_by_stem


def find_image_directory(footage_path: Path) -> Path:
    """Returns the dataset's conventional image subdirectory, or `footage_path` itself if it has none."""
    subdirectories = (footage_path / name for name in IMAGE_DIRECTORY_NAMES)
    return next(filter(Path.is_dir, subdirectories), footage_path)
