"""Reading a daemon's metrics."""

import re


def scrape(daemon):
    """Gives each series's value, and holds the page to the text format."""
    reply = daemon.admin.get("/metrics")
    assert "version=0.0.4" in reply.headers["Content-Type"]
    values, family = {}, None
    for line in reply.body.decode().splitlines():
        if declared := re.fullmatch(r"# TYPE (\w+) (counter|gauge|histogram)", line):
            family = declared[1]
        elif not line.startswith("# HELP "):
            pattern = rf'({family}(?:_bucket|_sum|_count)?(?:{{\w+="[^"]+"}})?) ([\d.]+)'
            series, value = re.fullmatch(pattern, line).groups()
            assert series not in values
            values[series.removeprefix("alcove_")] = float(value)
    return values
