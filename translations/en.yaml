# The labels of the Home Assistant add-on's options, which config.yaml declares.
configuration:
  frigate_url:
    name: Frigate's URL (frigate_url)
    description: >-
      The first start adds Frigate's cameras. For the Frigate add-on, give http://HOSTNAME:5000, with the host name on
      its Info tab.
  camera_username:
    name: Camera user name (camera_username)
    description: An account with operator rights. Leave it empty for the one that Frigate uses.
  camera_password:
    name: Camera password (camera_password)
    description: It is saved with each camera that is added. Changing it here does not affect those cameras.
  new_camera_mode:
    name: Mode of new cameras (new_camera_mode)
    description: >-
      "observe" only reports what camtuner would do; "tune" changes the settings. It applies when a camera is added.
  command:
    name: Command (command)
    description: >-
      Runs one camtuner command instead of tuning, such as "restore" or "status". The result is in the Log tab. Clear
      it to tune again.
  frigate_username:
    name: Frigate user name (frigate_username)
    description: Only if Frigate asks for a login. The default is admin.
  frigate_password:
    name: Frigate password (frigate_password)
    description: Only if Frigate asks for a login.
  mqtt_password:
    name: MQTT password (mqtt_password)
    description: The password of Frigate's user on its broker. Only if there is no Mosquitto add-on.
