# Every key is described in docs/reference/configuration.md. The values in comments are examples.
state_dir: /var/lib/camtuner
interval_s: 5                        # how often it looks and decides; it writes far less often
listen: 127.0.0.1:8750               # the web page; `camtuner status` prints its link
# location: {latitude: 40.71, longitude: -74.01}    # for sunset and sunrise in `hours`
# estimator: tcp://127.0.0.1:5570    # leave out, and the daemon starts the service itself
# estimator_key: credentials/client.key    # for an estimator on another machine

cameras:
  - name: gate
    url: https://gate.example
    # protocol: hikvision            # or dahua, reolink or onvif, for other makes than Axis
    # channel: 2                     # of a recorder
    username: operator
    password_credential: gate        # the file credentials/gate beside this one; or password_env, or password_file
    # certificate_sha256: ...        # for a self-signed certificate; `camtuner check` prints it
    analytics: [person]              # any of person, car, face, plate, and your own .onnx estimators
    # mode: observe                  # only report what it would do
    # hours: [sunset-sunrise]        # or 20:00-06:00; leave out to tune at any time
    # locked: [sharpness, wdr]
    # ranges:
    #   brightness: [20, 90]
    #   shutter: [1/60, 1/15]
    # ignore:                        # in percent of the frame
    #   - {left: 0, top: 0, right: 100, bottom: 6}
