"""Options for the commands that simulate vehicles with plates, or people with faces."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage, read_image

if TYPE_CHECKING:
    from virtual_camera.traffic.people import PersonSource
    from virtual_camera.traffic.stream import Traffic
    from virtual_camera.traffic.vehicles import VehicleSource

MIN_SUBJECT_SIZE_PX = 8
MAX_SUBJECT_SIZE_RATIO = 3
"""The maximum of `--subject-size`, as a multiple of its default."""
SPEED_SPREAD_STOPS = 0.5

PlatesOption = Annotated[bool, typer.Option("--plates", help="Simulate vehicles with rendered licence plates.")]
PlateRegionOption = Annotated[
    str | None, typer.Option("--region", metavar="NAME", help="The plates' format, such as eu or us. [default: many]")
]
FacesOption = Annotated[
    Path | None,
    typer.Option(
        "--faces",
        metavar="DIRECTORY",
        help="Simulate people with the faces in this directory, which has a subdirectory for each identity.",
    ),
]


def create_carrier_source(
    has_plates: bool, plate_region: str | None, face_directory: Path | None
) -> "VehicleSource | PersonSource | None":
    """Returns the source of vehicles or of people that the options select, or None if they select neither.

    Raises `InvalidInputError` for conflicting options, an unknown region, or a directory without readable faces.
    """
    from estimators.labels.identities import read_identities
    from virtual_camera.imaging.plates import PLATE_FORMATS
    from virtual_camera.traffic.people import HeadPhotograph, PersonSource
    from virtual_camera.traffic.vehicles import VehicleSource

    if has_plates and face_directory:
        raise InvalidInputError("Give --plates or --faces, not both.")
    region = plate_region.strip().lower() if plate_region else None
    if region is not None and not has_plates:
        raise InvalidInputError("--region is the format of the plates. Add --plates.")
    if region is not None and region not in PLATE_FORMATS:
        raise InvalidInputError(f"There is no --region '{region[:40]}'. Choose from: {', '.join(PLATE_FORMATS)}.")
    if has_plates:
        return VehicleSource(region)
    if not face_directory:
        return None
    paths_by_identity = read_identities(face_directory.absolute())
    photographs = [HeadPhotograph(identity, path) for identity, paths in paths_by_identity.items() for path in paths]
    for photograph in photographs:
        read_image(photograph.path)  # Reports a damaged file now, and not when its person first passes.
    return PersonSource(tuple(photographs))


def create_traffic(
    source: "VehicleSource | PersonSource", footage: Footage, size_px: int | None, speed: float | None
) -> "Traffic":
    """Returns the traffic of `source` over `footage`, with the median `size_px` and `speed` or their defaults.

    Raises `InvalidInputError` if the size is below `MIN_SUBJECT_SIZE_PX`, or too large for the footage.
    """
    from camtuner.scene.subjects.estimate import PRIOR_MEDIAN_SPEEDS
    from virtual_camera.traffic.speeds import SpeedDistribution
    from virtual_camera.traffic.stream import Traffic

    default_size_px = max(round(source.typical_size_fraction * footage.height), MIN_SUBJECT_SIZE_PX)
    max_size_px = MAX_SUBJECT_SIZE_RATIO * default_size_px
    if size_px is not None and not MIN_SUBJECT_SIZE_PX <= size_px <= max_size_px:
        raise InvalidInputError(
            f"Give a --subject-size from {MIN_SUBJECT_SIZE_PX} to {max_size_px} pixels "
            f"for a view of {footage.width}x{footage.height}."
        )
    speeds = SpeedDistribution(speed or PRIOR_MEDIAN_SPEEDS[source.subject], SPEED_SPREAD_STOPS)
    return Traffic(source, (footage.width, footage.height), size_px or default_size_px, speeds)
