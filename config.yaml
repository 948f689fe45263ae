# The Home Assistant add-on; docs/how-to/home-assistant.md describes it. camtuner's own configuration is configs/camtuner.yaml.
# The Supervisor builds with this file's directory as the context, so it must be beside the Dockerfile and the packages.
name: camtuner
slug: camtuner
version: "0.2.0"
description: Keeps an IP camera's image settings where video analytics see best
arch: [aarch64, amd64]
stage: experimental
init: true # Docker's init forwards SIGTERM to the daemon, which then restores the cameras.
timeout: 300 # The Supervisor's maximum. Its default of 10 s would kill the daemon during a restore.
backup: cold # A running daemon's database cannot be copied consistently.
ingress: true
ingress_port: 8099
panel_icon: mdi:cctv
panel_admin: true
services: ["mqtt:want"]
map:
  - type: app_config
    read_only: false
options:
  frigate_url: ""
  camera_username: ""
  camera_password: ""
  new_camera_mode: observe
  command: ""
schema:
  frigate_url: str?
  camera_username: str?
  camera_password: password?
  new_camera_mode: list(observe|tune)
  command: str?
  frigate_username: str?
  frigate_password: password?
  mqtt_password: password?
