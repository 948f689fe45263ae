"""Chooses a camera's `analytics` from what Frigate does with that camera."""

from typing import NamedTuple

from camtuner.integrations.frigate.labels import LABELS_BY_SUBJECT
from camtuner.integrations.frigate.recognition import RECOGNITION_SECTIONS
from camtuner.integrations.frigate.setup import FrigateCamera
from camtuner.scene.subjects.estimate import CARRIERS, Subject

DEFAULT_ANALYTIC = "person"


class AnalyticsChoice(NamedTuple):
    """The analytics for one camera, and the explanation for the user."""

    analytics: list[str]
    reasons: list[str]
    """One line for each chosen analytic, and one for each that Frigate enables without effect."""


def choose_analytics(camera: FrigateCamera) -> AnalyticsChoice:
    """Returns the analytics that match Frigate's tracked objects and recognisers on `camera`."""
    if camera.recognition["plate"].is_dedicated:
        return AnalyticsChoice(
            ["plate"], ["plate: it has `type: lpr` in Frigate, so it is only for plates and may go dark at night."]
        )
    analytics = [label for label in dict.fromkeys(camera.tracked_labels) if label in CARRIERS.values()]
    reasons = [f"{label}: Frigate tracks {label}." for label in analytics]
    for subject, setup in camera.recognition.items():
        if setup.is_active:
            analytics.append(subject)
            carriers_text = " and ".join(setup.carrier_labels)
            reasons.append(f"{subject}: Frigate {_describe_setup(camera, subject)}, and tracks {carriers_text}.")
        elif setup.is_enabled or setup.is_label_tracked:
            setup_text = _describe_setup(camera, subject)
            reasons.append(f"Not {subject}: Frigate {setup_text}, but tracks no {CARRIERS[subject]} on this camera.")
    if analytics == ["plate"]:
        analytics.insert(0, "car")
        reasons.append("car: the camera is not `type: lpr`, and with `plate` alone it could go dark at night.")
    if not analytics:
        analytics.append(DEFAULT_ANALYTIC)
        if camera.tracked_labels:
            reasons.append(f"{DEFAULT_ANALYTIC}: the default, since no estimator is shipped for what Frigate tracks.")
        else:
            reasons.append(f"{DEFAULT_ANALYTIC}: the default, since `objects.track` is empty in Frigate.")
    return AnalyticsChoice(analytics, reasons)


def _describe_setup(camera: FrigateCamera, subject: Subject) -> str:
    """Returns a verb phrase that names the Frigate option that enables `subject` on `camera`."""
    if camera.recognition[subject].is_enabled:
        return f"has `{RECOGNITION_SECTIONS[subject]}` enabled"
    return f"detects {LABELS_BY_SUBJECT[subject]}"
