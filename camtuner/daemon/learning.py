"""Builds a camera's controller from the stored learnt state, and saves what the controller learns."""

import zlib
from dataclasses import replace

from camtuner.agent.policy_file import Policy
from camtuner.agent.policy_store import PolicyStore
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.control.context import TunedCamera
from camtuner.control.factory import create_controller
from camtuner.control.interface import CameraController
from camtuner.control.memory import LightingMemory
from camtuner.control.paper import PaperController
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import get_active_values
from camtuner.daemon.context import CameraContext
from camtuner.daemon.device_state import load_device_model, load_memory, migrate_exposure_weights, save_device_state
from camtuner.guard.writer import SettingsWriter
from camtuner.scene.device_model import DeviceModel

PAPER_SAVE_INTERVAL_S = 30.0
"""The minimum time between saves under `policy: paper`, whose Q-table is large and changes at every step."""
OBJECTIVE_KEYS = {"analytics", "weights", "caps", "least_gain_points", "locked", "ranges", "ignore"}
"""The configuration keys that define the tuning objective. A change of any of them invalidates past trials."""


class LearningState:
    """Loads and saves one camera's policy, device model and lighting memory.

    The policy is stored under the camera's name. The device model and the lighting memory are stored per device.
    """

    def __init__(self, context: CameraContext) -> None:
        self.policy: Policy | None = None
        self.model = DeviceModel()
        self.memory = LightingMemory()
        self._context = context
        self._policy_store = PolicyStore(context.store, context.config)
        self._writer: SettingsWriter | None = None
        self._saved_at_s = 0.0

    def create_controller(self, writer: SettingsWriter) -> CameraController:
        """Loads the policy and the learnt state of the device of `writer`, and returns a controller that uses them."""
        context = self._context
        self.policy = self.policy or self._policy_store.load_or_reset_policy()
        agent = self.policy.agent
        camera = self.load_camera(writer)
        if isinstance(agent, SarsaAgent):
            return create_controller(camera, agent, context.estimate, context.estimate_exposure, context.rng)
        return PaperController(camera.config, writer.device, agent, context.estimate, context.rng)

    def load_camera(self, writer: SettingsWriter) -> TunedCamera:
        """Loads the model and the lighting memory of the device of `writer`, and returns them as a `TunedCamera`.

        Past trials are discarded if the tuning objective or a lock has changed. Later calls of `save_changes` save to
        this device.
        """
        config = self._context.config
        store = self._context.store
        record = writer.record
        self._writer = writer
        self.model = load_device_model(store, record)
        self.memory = load_memory(store, record)
        self.memory.imported_rejections = list(record.rejections)
        if self.policy and migrate_exposure_weights(store, record, config, self.policy):
            self.model.has_unsaved_changes = True
        objective = f"{config.model_dump_json(include=OBJECTIVE_KEYS)} {config.caps.has_custom_size_cap}"
        if config.may_go_dark:  # It ends if the user sets the cap on darkness, even to its default value.
            objective += " may go dark"
        objective_digest = zlib.crc32(objective.encode())
        if self.memory.objective_digest not in (None, objective_digest):
            self.memory.discard_trials()
        self.memory.objective_digest = objective_digest
        if record.is_lock_change_pending:
            self._apply_lock_change(writer)
        return TunedCamera(writer.config, writer.device, self.model, self.memory)

    def replace_policy(self, policy: Policy) -> None:
        """Saves and adopts an imported `policy`, and expires the search results of the previous one."""
        self._policy_store.save_policy(policy)
        self.policy = policy
        self.memory.expire_searches()
        self.model.has_unsaved_changes = True
        self.save_changes()

    def save_changes(self, *, is_forced: bool = False) -> None:
        """Saves the unsaved changes of the device state and the policy.

        Under `policy: paper`, the policy is saved at most every `PAPER_SAVE_INTERVAL_S`, unless `is_forced` is set.
        """
        store = self._context.store
        if self._writer and self.model.has_unsaved_changes:
            save_device_state(store, self._writer.record, self.model, self.memory)
            self.model.has_unsaved_changes = False
        time_s = self._context.clock.monotonic()
        is_due = is_forced or time_s - self._saved_at_s >= PAPER_SAVE_INTERVAL_S
        if self.policy and self.policy.agent.has_unsaved_changes and (is_due or self.policy.name == "dyna"):
            self._policy_store.save_policy(self.policy)
            self._saved_at_s = time_s

    def _apply_lock_change(self, writer: SettingsWriter) -> None:
        """Discards the trials that predate a `lock` or `unlock` command, and saves that this is done.

        Trials whose result has since become a baseline are retained, because they are the evidence for a `keep`.
        """
        baseline = Settings(get_active_values(writer.ownership.baseline))
        known_baselines = {baseline, *(record.baseline for record in self.memory.records)}
        for record in self.memory.records:
            was_kept = any(map(record.find_kept_result, known_baselines - {record.baseline}))
            if record.baseline == baseline or not was_kept:
                record.discard_results(record.results[1:])
        self.model.has_unsaved_changes = True
        self.save_changes()
        writer.saver.record = replace(writer.record, is_lock_change_pending=False)
        writer.saver.save()
