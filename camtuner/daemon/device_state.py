"""Loads and saves the learnt state of one device: its device model and its lighting memory."""

from typing import TypeVar

from pydantic import BaseModel

from camtuner.agent.policy_file import Policy
from camtuner.agent.policy_migration import add_named_exposure_weights
from camtuner.agent.policy_store import get_subject
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.camera import CameraConfig
from camtuner.control.memory import STORE_KEY, LightingMemory
from camtuner.control.memory_migration import VERSION_1_STORE_KEY, Version1Memory, migrate_memory
from camtuner.scene.calibration import Calibration
from camtuner.scene.device_model import DeviceModel, LightingExtremes
from camtuner.store import Store
from camtuner.store.records import CameraRecord

RESPONSE_KEY = "response"
EXTREMES_KEY = "lights"

ModelT = TypeVar("ModelT", bound=BaseModel)


def load_device_model(store: Store, record: CameraRecord) -> DeviceModel:
    """Returns the stored model of the device of `record`, with defaults for any part that is missing or invalid."""
    identity = record.identity
    calibration = store.parse_learnt_state(identity.key, RESPONSE_KEY, Calibration.from_json, identity.name)
    extremes = _load_model(store, record, EXTREMES_KEY, LightingExtremes)
    return DeviceModel(calibration or Calibration(), extremes or LightingExtremes())


def load_memory(store: Store, record: CameraRecord) -> LightingMemory:
    """Returns the device's stored lighting memory, migrated if necessary, or an empty one if none is valid."""
    if old_memory := _load_unmigrated_memory(store, record):
        memory = migrate_memory(old_memory, record)
    else:
        memory = _load_model(store, record, STORE_KEY, LightingMemory) or LightingMemory()
    memory.discard_renamed_controls(record.identity.renamed_controls)
    return memory


def save_device_state(store: Store, record: CameraRecord, model: DeviceModel, memory: LightingMemory) -> None:
    """Saves `model` and `memory`, omitting any part that has its default value and was never stored."""
    models_by_key = {RESPONSE_KEY: model.calibration, EXTREMES_KEY: model.extremes, STORE_KEY: memory}
    for key, stored_model in models_by_key.items():
        has_learnt_data = stored_model != type(stored_model)()
        if has_learnt_data or store.load_learnt_state(record.identity.key, key):
            store.save_learnt_state(record.identity.key, key, stored_model.model_dump_json().encode())


def migrate_exposure_weights(store: Store, record: CameraRecord, config: CameraConfig, policy: Policy) -> bool:
    """Copies the agent's exposure weights from a version 1 lighting memory into `policy`.

    Returns whether anything was copied.
    """
    agent = policy.agent
    if not isinstance(agent, SarsaAgent) or agent.exposure_weights.trial_count:
        return False
    old_memory = _load_unmigrated_memory(store, record)
    weights = old_memory.weights.get(get_subject(config)) if old_memory else None
    if not (old_memory and weights and weights.by_feature):
        return False
    add_named_exposure_weights(agent.exposure_weights.table, weights.by_feature)
    trial_count = sum(bool(result.move) for episode in old_memory.episodes for result in episode.results)
    agent.exposure_weights.trial_count = max(trial_count, 1)
    agent.has_unsaved_changes = True
    return True


def _load_unmigrated_memory(store: Store, record: CameraRecord) -> Version1Memory | None:
    """Returns the version 1 lighting memory, or None if there is none or the current format is already stored."""
    if store.load_learnt_state(record.identity.key, STORE_KEY):
        return None
    return _load_model(store, record, VERSION_1_STORE_KEY, Version1Memory)


def _load_model(store: Store, record: CameraRecord, key: str, model_type: type[ModelT]) -> ModelT | None:
    """Returns the learnt state under `key` as a `model_type`, or None if it is missing, or invalid and set aside."""
    return store.parse_learnt_state(record.identity.key, key, model_type.model_validate_json, record.identity.name)
