"""The report, for `camtuner report` and the page. It summarises the timeline, the journal and the audits."""
