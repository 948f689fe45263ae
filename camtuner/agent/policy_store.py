"""Loads and saves each camera's policy, and chooses the one that it starts from."""

from collections.abc import Sequence
from pathlib import Path

from camtuner.agent.policy_file import (
    SHIPPED_DIRECTORY,
    Policy,
    PolicyName,
    decode_policy,
    encode_policy,
    load_shipped_exposure_weights,
    read_policy,
)
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.camera import CameraConfig
from camtuner.core.errors import InvalidInputError
from camtuner.scene.reward import SubjectReward
from camtuner.store import Store
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS, join_analytic_names


def get_subject(camera: CameraConfig) -> str:
    """Returns the subject whose motion blur counts most for this camera, such as `person`."""
    return SubjectReward(camera.analytic_weights).subject


def load_initial_policy(camera: CameraConfig) -> Policy:
    """Returns the policy that `camera` starts from: the shipped one for its analytics, or else an untrained one.

    An untrained `dyna` policy gets the shipped exposure weights.
    """
    policy = load_shipped_policy([Path(file) for file in camera.analytics], camera.policy)
    if isinstance(policy.agent, SarsaAgent) and not policy.agent.exposure_weights.scene_count:
        # Exposure weights depend on the subject, and not on the estimator.
        policy.agent.exposure_weights = load_shipped_exposure_weights(get_subject(camera))
    return policy


def load_shipped_policy(estimator_paths: Sequence[Path], name: PolicyName) -> Policy:
    """Returns the pre-trained policy for the estimators at `estimator_paths`, or an empty one if none is shipped.

    A user's own estimator gets an empty policy, even if it has the name of a shipped estimator.
    """
    analytic = join_analytic_names(path.stem for path in estimator_paths)
    policy_path = SHIPPED_DIRECTORY / f"{analytic}.policy"
    if name == "dyna" and estimator_paths[0] in SHIPPED_MODEL_PATHS.values() and policy_path.exists():
        return read_policy(policy_path)
    return Policy.create_empty(analytic, name)


class PolicyStore:
    """Loads and saves one camera's policy, which is keyed by the camera's name, policy name and analytic."""

    def __init__(self, store: Store, camera: CameraConfig) -> None:
        self._store = store
        self._camera = camera
        self._key = f"{camera.policy} policy for {camera.analytic}"

    def read_data(self) -> bytes | None:
        """Returns the stored policy's bytes, or None if none has been saved."""
        return self._store.load_learnt_state(self._camera.name, self._key)

    def load_policy(self) -> Policy:
        """Returns the stored policy, or the initial one if none is stored.

        Raises `InvalidInputError` if it is corrupt.
        """
        if data := self.read_data():
            return self._decode_policy(data)
        return load_initial_policy(self._camera)

    def load_or_reset_policy(self) -> Policy:
        """Returns the camera's stored policy, or the initial one if none is stored or it is unreadable.

        An unreadable one is set aside and reported, because learning the policy again costs less than not tuning.
        """
        name = self._camera.name
        policy = self._store.parse_learnt_state(name, self._key, self._decode_policy, name)
        return policy or load_initial_policy(self._camera)

    def _decode_policy(self, data: bytes) -> Policy:
        """Deserializes this camera's stored bytes `data` to a `Policy`. Raises `InvalidInputError`, which names the
        camera, if they are invalid.
        """
        return decode_policy(data, f"The stored policy of '{self._camera.name}'", get_subject(self._camera))

    def check_compatible(self, policy: Policy) -> None:
        """Raises `InvalidInputError` unless `policy` matches the camera's `policy` and `analytics` keys."""
        camera = self._camera
        if policy.name != camera.policy or policy.analytic != camera.analytic:
            raise InvalidInputError(
                f"That is a {policy.name} policy for {policy.analytic}, but '{camera.name}' uses a {self._key}. "
                "Change its `policy` or `analytics` to match, or import another file."
            )

    def save_policy(self, policy: Policy) -> None:
        """Serializes `policy` to the state store, and clears its agent's `has_unsaved_changes`.

        Raises `InvalidInputError` if it does not match the camera's `policy` and `analytics` keys.
        """
        self.check_compatible(policy)
        self._store.save_learnt_state(self._camera.name, self._key, encode_policy(policy))
        policy.agent.has_unsaved_changes = False
