"""Checks that the analytic detects the labelled category, before the long-running work starts."""

from collections.abc import Collection, Sequence

import numpy as np

from camtuner.core.errors import InvalidInputError
from estimators.analytics.base import Analytic, check_class_names
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.ground_truth import LabelSet, format_name_list
from estimators.training.labelling.sources import ImageSource, sample_evenly
from estimators.training.labelling.tasks import resize_for_detector

MAX_PROBE_IMAGE_COUNT = 20
SIGNATURE_LENGTH = 5
"""Number of confidences in an analytic's signature."""


def check_categories(
    categories: Collection[str], analytic_name: str, analytic: Analytic, label_sets: Sequence[LabelSet]
) -> None:
    """Raises `InvalidInputError` unless the analytic and each label set have at least one of `categories`.

    Each category must also occur in at least one of them. If the analytic's names are unknown, only the label sets are
    checked, and only for the first condition.
    """
    check_class_names(analytic, analytic_name, categories)
    requested_names = set(categories)
    names_by_origin = {str(label_set.path): label_set.names for label_set in label_sets}
    if analytic.names is not None:
        names_by_origin[analytic_name] = frozenset(name.lower() for name in analytic.names)
    for origin, names in names_by_origin.items():
        if not requested_names & names:
            raise InvalidInputError(
                f"{origin} has no category '{format_name_list(requested_names)}'; "
                f"it has {format_name_list(names) or 'none'}. "
                "Give one of those as --category. If the labels and the detector call it differently, give both."
            )
    unknown_names = requested_names.difference(*names_by_origin.values())
    if analytic.names is not None and unknown_names:
        raise InvalidInputError(
            f"Neither the detector nor the labels have the category '{format_name_list(unknown_names)}'. Leave it out."
        )


def probe_analytic(spec: AnalyticSpec, analytic: Analytic, source: ImageSource) -> tuple[float, ...]:
    """Runs `analytic` on a sample of `source` until it detects a subject, and returns the analytic's signature.

    The signature is its top confidences on that image, which reveal a changed analytic when a job is resumed. If no
    subject is detected, it raises `InvalidInputError`, or returns () where the unlabelled footage may just be empty.
    """
    other_names: set[str] = set()
    for image in sample_evenly(source.images, MAX_PROBE_IMAGE_COUNT):
        detections = analytic.find(resize_for_detector(image.read(), max(spec.sizes_px, default=None)))
        confidences = detections.select_by_name(image.names).confidences
        if len(confidences):
            return tuple(np.pad(confidences, (0, SIGNATURE_LENGTH))[:SIGNATURE_LENGTH].tolist())
        other_names |= set(np.strings.lower(detections.names).tolist())
    # Unlabelled footage may be empty nearly all the time, so no detection is not an error in itself. However, the
    # category names of a user's function can be checked only through its detections.
    if image.ground_truth or (other_names and analytic.names is None):
        detected_text = f"only {format_name_list(other_names)}" if other_names else "nor anything else"
        raise InvalidInputError(
            f"{spec.name} finds no {format_name_list(image.names)} in a sample of {source.name}, {detected_text}. "
            "If it has another name for the subject, add that as a --category; otherwise use busier footage."
        )
    return ()
