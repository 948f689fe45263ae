"""Serves a virtual camera over VAPIX, ONVIF, the APIs of Hikvision, Dahua and Reolink, and NATS."""
