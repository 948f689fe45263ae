"""Loads and saves the history of the subjects, such as people and cars, that one device has observed."""

from camtuner.scene.subjects.model import SubjectHistory
from camtuner.store import Store
from camtuner.store.records import CameraRecord

STORE_KEY = "subjects"


def load_subject_history(store: Store, record: CameraRecord) -> SubjectHistory:
    """Returns the device's stored subject history, or an empty one if it is missing, or invalid and set aside."""
    identity = record.identity
    history = store.parse_learnt_state(identity.key, STORE_KEY, SubjectHistory.model_validate_json, identity.name)
    return history or SubjectHistory()


def save_subject_history(store: Store, record: CameraRecord, history: SubjectHistory) -> None:
    """Stores `history` as JSON in the learnt state of the device of `record`, replacing the previous one."""
    store.save_learnt_state(record.identity.key, STORE_KEY, history.model_dump_json().encode())


def has_measured_plate(store: Store, record: CameraRecord) -> bool:
    """Returns whether the stored subject history of `record` has the track or the luminance of a plate."""
    history = load_subject_history(store, record)
    return bool(history.plate_luminances) or any(entry.subject == "plate" for entry in history.records)
