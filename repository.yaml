# Lets Home Assistant's Supervisor use this repository as an add-on repository. config.yaml is the add-on.
name: camtuner
