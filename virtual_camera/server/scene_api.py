"""Serves `/vc/scene`, which reads and sets the weather and the time of day. No real camera has this API."""

import flask

from camtuner.core.errors import InvalidInputError
from camtuner.core.times import format_time_of_day, parse_time
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.weather import WEATHERS, get_weather

USAGE = 'Send a JSON object with a weather, a time or both, such as {"weather": "fog", "time": "18:30"}.'


def change_scene(camera: VirtualCamera, changes: object) -> None:
    """Sets the weather and the time of day of `camera` from the keys "weather" and "time" of the dict `changes`.

    A time of None selects the footage's own lighting. If any value is invalid, it changes nothing and raises
    `InvalidInputError`.
    """
    if not isinstance(changes, dict) or not changes.keys() <= {"weather", "time"}:
        raise InvalidInputError(USAGE)
    weather = get_weather(str(changes["weather"])) if "weather" in changes else camera.weather
    time_s = camera.time_s
    if "time" in changes:
        time_s = None if changes["time"] is None else parse_time(str(changes["time"]))
    if time_s is not None and not camera.relighter:
        raise InvalidInputError(
            "A time of day needs a profile. Start `vc serve` with --profile, from `camtuner vc profile`."
        )
    camera.weather = weather
    camera.time_s = time_s


def create_scene_blueprint(camera: VirtualCamera) -> flask.Blueprint:
    """Returns the blueprint of `/vc/scene`, which reads and sets the weather and the time of day of `camera`."""
    blueprint = flask.Blueprint("scene", __name__)

    # Changes use PUT, because a browser sends no cross-origin PUT without the server's consent.
    @blueprint.route("/vc/scene", methods=["GET", "PUT"])
    def handle_scene_request() -> tuple[dict[str, str | None], int]:
        """Applies the changes of a PUT request, and returns the current weather name and time of day, or HTTP 400."""
        if flask.request.method == "PUT":
            try:
                change_scene(camera, flask.request.get_json(force=True, silent=True))
            except InvalidInputError as error:
                return {"error": str(error)}, 400
            except RecursionError:  # The JSON is nested too deeply.
                return {"error": USAGE}, 400
        weather_name = next((name for name, weather in WEATHERS.items() if weather == camera.weather), None)
        time_of_day = None if camera.time_s is None else format_time_of_day(camera.time_s)
        return {"weather": weather_name, "time": time_of_day}, 200

    return blueprint
