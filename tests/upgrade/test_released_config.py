"""test_stored.py serves with a release's defaults. This has the examples of its file too."""

from support import BINARY, run_alcove


def test_every_setting_of_the_released_file_is_accepted(release, internet, tmp_path):
    files = {
        "tls.certificate": internet.directory / "site.pem",
        "tls.key": internet.directory / "site.key",
        "gateway.ca_file": internet.ca_file,
    }
    config = tmp_path / "alcove.conf"
    config.write_text(release.config(files, examples=True))
    assert "storage.bucket = " in config.read_text()
    for binary in release.binary, BINARY:
        done = run_alcove("check-config", "--config", config, binary=binary)
        assert done.returncode == 0, done.stderr
