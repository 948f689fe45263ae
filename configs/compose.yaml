# Add this to the compose file that runs Frigate, with the camtuner checkout beside it. docs/how-to/frigate.md goes on from there.
services:
  camtuner:
    build: ./camtuner
    restart: unless-stopped
    stop_grace_period: 90s # it gives your settings back as it stops, and Docker would allow only 10 s
    environment:
      TZ: Etc/UTC # yours, such as Europe/Berlin: `hours` and the reports go by it
    ports:
      - "8750:8750" # the page, over HTTPS and behind a token
    volumes:
      - camtuner:/data # the configuration, the passwords and your saved settings
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  camtuner:
