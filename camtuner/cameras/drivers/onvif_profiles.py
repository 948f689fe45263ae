"""Maps an ONVIF camera's media profiles to its video sources (sensors), and selects one for frames."""

from typing import Any
from xml.etree import ElementTree

from onveef import parsers

from camtuner.cameras.base import CameraError
from camtuner.core.imaging.images import WORKING_PIXELS

Profile = dict[str, Any]

COVERAGE_BY_VIEW_MODE = {"": 2, "Original": 2, "Fisheye": 2, "360Panorama": 1, "180Panorama": 1}
"""Ranks each `ViewMode` by how much of one sensor it shows. Dewarped parts, halves and mosaics have rank 0."""


def group_profiles_by_source(response: str) -> dict[str, list[Profile]]:
    """Returns the profiles in a GetProfiles response, by video source token.

    The sources are in the camera's order. Each profile gets a `coverage` key, which is greatest for the profiles that
    show the most of the sensor. Raises `CameraError` if no profile has video.
    """
    sources: dict[str, list[Profile]] = {}
    elements = ElementTree.fromstring(response).iterfind(".//{*}Profiles")
    for profile, element in zip(parsers.parse_profiles(response), elements, strict=False):
        if "video_source" in profile:
            coverage = (_rank_view_mode(element), _parse_bounds_area_px(element))
            sources.setdefault(profile["video_source"]["source_token"], []).append(profile | {"coverage": coverage})
    if not sources:
        raise CameraError("The camera shows no ONVIF profile with video. Add one on the camera's own page.")
    return sources


def select_full_view_profile(profiles: list[Profile]) -> str:
    """Returns the token of the profile to take frames from, among the `profiles` of one video source.

    Among those that show the most of the sensor, it selects the lowest resolution that has at least `WORKING_PIXELS`,
    or else the first.
    """
    max_coverage = max(profile["coverage"] for profile in profiles)
    full_view_profiles = [profile for profile in profiles if profile["coverage"] == max_coverage]
    detailed_profiles = [profile for profile in full_view_profiles if _count_encoded_pixels(profile) >= WORKING_PIXELS]
    selected_profile = min(detailed_profiles, key=_count_encoded_pixels, default=full_view_profiles[0])
    return str(selected_profile["token"])


def _rank_view_mode(profile_element: ElementTree.Element) -> int:
    """Returns the rank in `COVERAGE_BY_VIEW_MODE` of the `ViewMode` of the profile's video source configuration."""
    configuration = profile_element.find(".//*[@ViewMode]")
    view_mode = "" if configuration is None else configuration.attrib["ViewMode"]
    return COVERAGE_BY_VIEW_MODE.get(view_mode.rpartition(":")[2], 0)


def _parse_bounds_area_px(profile_element: ElementTree.Element) -> int:
    """Returns the area of the profile's first `Bounds` element, or 0 if that is absent or malformed."""
    bounds = profile_element.find(".//{*}Bounds")
    if bounds is None:
        return 0
    width = bounds.get("width", "")
    height = bounds.get("height", "")
    return int(width) * int(height) if width.isdecimal() and height.isdecimal() else 0


def _count_encoded_pixels(profile: Profile) -> int:
    """Returns the width times the height of the profile's video encoder, or 0 if it has none."""
    encoder = profile.get("video_encoder", {})
    return int(encoder.get("width", 0) * encoder.get("height", 0))
