"""A server that begins with a released binary, and templates that this binary made itself."""

import contextlib

from roots import write_root
from support import Daemon, Reply, run_alcove
from support.waiting import PATIENCE_S

RECIPE = """
from_template imported
set_env BUILT=by-recipe
describe "A small Python."
echo built | write_file /etc/built 640
preload decimal </dev/null
"""


class Server(Daemon):
    """`settings` go over the defaults of the release's configuration file."""

    def __init__(self, release, internet, directory, settings):
        own = {
            "state_dir": directory / "state",
            "template_dir": directory / "templates",
            "public_url": "http://alcove.test",
            "gateway.ca_file": internet.ca_file,
            "pool_size": 0,
        }
        directory.mkdir(exist_ok=True)
        super().__init__(directory, release.config(own | settings), release.binary)
        self.release, self.internet, self.wrapper = release, internet, internet.wrapper
        self.cleanup = contextlib.ExitStack()  # for what is to last as long as it does

    def close(self):
        with self.cleanup:
            self.stop()

    def command(self, *arguments):
        """Runs a command of its present binary, which must succeed, and gives its output."""
        config = self.directory / "command.conf"
        config.write_text(self.config)
        done = run_alcove(*arguments, "--config", config, binary=self.binary)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def import_template(self, name, origin, python=False):
        """Its runs have `origin` in $ORIGIN."""
        root = write_root(self.directory / "root.tar", python)
        self.command("template", "import", name, root, "--env", f"ORIGIN={origin}")

    def build_template(self, name, recipe, *options):
        path = self.directory / f"{name}.recipe"
        path.write_text(recipe)
        self.command("template", "build", path, *options)

    def make_templates(self):
        self.import_template("imported", "release", python=True)
        self.build_template("standard", RECIPE)

    def call(self, method, path, headers, data=None):
        """A request that is not checked against the OpenAPI document, which has no E2B routes."""
        with contextlib.closing(self.http_connection(PATIENCE_S)) as connection:
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
