"""Every route with every role, in its own workspace and in a foreign one."""

import re

import pytest

ROLES = ("system_admin", "backend", "workspace_admin", "member")
PUBLIC = "public"
ADMIN = {"system_admin"}
BACKEND = ADMIN | {"backend"}
WORKSPACE_ADMIN = ADMIN | {"workspace_admin"}
MANAGERS = BACKEND | WORKSPACE_ADMIN
EVERYONE = set(ROLES)

# Who may call what. W is a workspace, and C a conversation in it. A new route needs a line.
ACCESS = {
    "GET /healthz": PUBLIC,
    "GET /readyz": PUBLIC,
    "GET /metrics": ADMIN,
    "GET /openapi.json": PUBLIC,
    "GET /": PUBLIC,
    "GET /ui/{file}": PUBLIC,
    "POST /v1/session": PUBLIC,
    "GET /v1/session": EVERYONE,
    "DELETE /v1/session": EVERYONE,
    "POST W/sign-in-links": BACKEND,
    "GET /v1/templates": ADMIN,
    "GET /v1/keys": ADMIN,
    "POST /v1/keys": ADMIN,
    "GET /v1/keys/{key}": ADMIN,
    "DELETE /v1/keys/{key}": ADMIN,
    "GET /v1/master-key": ADMIN,
    "POST /v1/master-key/rotate": ADMIN,
    "GET /v1/settings": ADMIN,
    "PUT /v1/settings": ADMIN,
    "PATCH /v1/settings": ADMIN,
    "GET /v1/audit": ADMIN,
    "GET /v1/audit/export": ADMIN,
    "GET /v1/usage": ADMIN,
    "GET /v1/workspaces": EVERYONE,
    "GET W": EVERYONE,
    "PUT W": BACKEND,
    "PATCH W": BACKEND,
    "GET W/features": EVERYONE,
    "PUT W/features": WORKSPACE_ADMIN,
    "PATCH W/features": WORKSPACE_ADMIN,
    "GET W/configs": EVERYONE,
    "GET W/configs/{config}": EVERYONE,
    "PUT W/configs/{config}": ADMIN,
    "PATCH W/configs/{config}": ADMIN,
    "DELETE W/configs/{config}": ADMIN,
    "POST W/configs/{config}/test": ADMIN,
    "POST W/configs/{config}/templates": ADMIN,
    "POST W/configs/{config}/verify": ADMIN,
    "POST W/configs/{config}/abandon": ADMIN,
    "GET W/configs/{config}/instances": ADMIN,
    "DELETE W": ADMIN,
    "DELETE W/users/{user}": BACKEND,
    "GET W/agents": MANAGERS,
    "GET W/agents/{agent}": MANAGERS,
    "PUT W/agents/{agent}": MANAGERS,
    "PATCH W/agents/{agent}": MANAGERS,
    "DELETE W/agents/{agent}": MANAGERS,
    "GET W/installer-models": WORKSPACE_ADMIN,
    "GET W/installer-models/{installer_model}": ADMIN,
    "PUT W/installer-models/{installer_model}": ADMIN,
    "PATCH W/installer-models/{installer_model}": ADMIN,
    "DELETE W/installer-models/{installer_model}": ADMIN,
    "GET W/skills": EVERYONE,
    "POST W/skills": WORKSPACE_ADMIN,
    "GET W/skills/{skill}": EVERYONE,
    "PATCH W/skills/{skill}": WORKSPACE_ADMIN,
    "DELETE W/skills/{skill}": WORKSPACE_ADMIN,
    "GET W/skills/{skill}/versions": MANAGERS,
    "GET W/skills/{skill}/files": MANAGERS,
    "GET W/skills/{skill}/files/{path}": MANAGERS,
    "GET W/skills/{skill}/installations": MANAGERS,
    "POST W/skills/{skill}/installations": WORKSPACE_ADMIN,
    "GET W/configs/{config}/skills": MANAGERS,
    "GET W/configs/{config}/skills/{skill}": MANAGERS,
    "PUT W/configs/{config}/skills/{skill}": WORKSPACE_ADMIN,
    "PATCH W/configs/{config}/skills/{skill}": WORKSPACE_ADMIN,
    "DELETE W/configs/{config}/skills/{skill}": WORKSPACE_ADMIN,
    "POST W/configs/{config}/skills/{skill}/stop": WORKSPACE_ADMIN,
    "GET W/configs/{config}/skills/{skill}/log": WORKSPACE_ADMIN,
    "GET W/agents/{agent}/skills": EVERYONE,
    "GET W/agents/{agent}/skills/{skill}": EVERYONE,
    "GET C/skills": EVERYONE,
    "GET C/skills/{skill}": EVERYONE,
    "GET W/dry-run": EVERYONE,
    "GET W/audit": ADMIN,
    "GET W/audit/export": ADMIN,
    "GET W/usage": ADMIN,
    "GET /v1/status": ADMIN,
    "GET /v1/sandboxes": ADMIN,
    "GET W/capacity": ADMIN,
    "POST C/snapshots": EVERYONE,
    "GET C/snapshots": EVERYONE,
    "GET C/snapshots/{snapshot}": EVERYONE,
    "DELETE C/snapshots/{snapshot}": EVERYONE,
    "POST C/snapshots/{snapshot}/restore": EVERYONE,
    "POST C/fork": EVERYONE,
    "POST C/runs/{run}/approval": EVERYONE,
    "GET C/contexts": EVERYONE,
    "POST C/contexts/{context}/restart": EVERYONE,
    "DELETE C/contexts/{context}": EVERYONE,
    "GET C/tools": EVERYONE,
    "POST C/tools/{tool}": EVERYONE,
    "POST C/links": EVERYONE,
    "GET C/links": EVERYONE,
    "DELETE C/links/{link}": EVERYONE,
    "GET /v1/links/{token}": PUBLIC,
    "POST C/terminal": EVERYONE,
    "GET C/terminal": EVERYONE,
    "DELETE C/terminal/{terminal}": EVERYONE,
    "GET /v1/terminals/{ticket}": PUBLIC,
    "GET C/ports": EVERYONE,
    "POST C/desktop": EVERYONE,
    "GET C/desktop/screenshot": EVERYONE,
    "GET /v1/desktops/{ticket}": PUBLIC,
    "GET W/conversations": EVERYONE,
    "GET C": EVERYONE,
    "PUT C": EVERYONE,
    "PATCH C": EVERYONE,
    "DELETE C": EVERYONE,
    "GET C/turns/{turn}": EVERYONE,
    "PUT C/turns/{turn}": EVERYONE,
    "POST C/turns/{turn}/end": EVERYONE,
    "POST W/runs": EVERYONE,
    "POST C/runs": EVERYONE,
    "GET C/runs": EVERYONE,
    "GET C/runs/{run}": EVERYONE,
    "POST C/runs/{run}/cancel": EVERYONE,
    "GET C/attachments": EVERYONE,
    "POST C/attachments": EVERYONE,
    "PUT C/attachments/{name}": EVERYONE,
    "GET C/attachments/{name}": EVERYONE,
    "DELETE C/attachments/{name}": EVERYONE,
    "GET C/artifacts": EVERYONE,
    "GET C/artifacts/{artifact}": EVERYONE,
    "DELETE C/artifacts/{artifact}": EVERYONE,
    "GET C/files/{path}": EVERYONE,
    "PUT C/files/{path}": EVERYONE,
    "DELETE C/files/{path}": EVERYONE,
    "GET C/connections": EVERYONE,
    "POST C/pause": EVERYONE,
    "POST C/resume": EVERYONE,
    "POST C/stop": EVERYONE,
    "GET W/configs/{config}/skills/{skill}/secrets": MANAGERS,
    "GET W/configs/{config}/skills/{skill}/secrets/{secret}": MANAGERS,
    "PUT W/configs/{config}/skills/{skill}/secrets/{secret}": MANAGERS,
    "DELETE W/configs/{config}/skills/{skill}/secrets/{secret}": MANAGERS,
    "GET W/users/{user}/secrets": EVERYONE,
    "GET W/users/{user}/configs/{config}/skills": EVERYONE,
    "GET W/users/{user}/configs/{config}/secrets": EVERYONE,
    "GET W/users/{user}/configs/{config}/secrets/{secret}": EVERYONE,
    "PUT W/users/{user}/configs/{config}/secrets/{secret}": EVERYONE,
    "DELETE W/users/{user}/configs/{config}/secrets/{secret}": EVERYONE,
    "GET W/users/{user}/configs/{config}/skills/{skill}/secrets": EVERYONE,
    "GET W/users/{user}/configs/{config}/skills/{skill}/secrets/{secret}": EVERYONE,
    "PUT W/users/{user}/configs/{config}/skills/{skill}/secrets/{secret}": EVERYONE,
    "DELETE W/users/{user}/configs/{config}/skills/{skill}/secrets/{secret}": EVERYONE,
    "GET C/accounts": EVERYONE,
    "GET C/accounts/{account}": EVERYONE,
    "PUT C/accounts/{account}": BACKEND,
    "DELETE C/accounts/{account}": EVERYONE,
}

W = "/v1/workspaces/{workspace}"
C = W + "/conversations/{conversation}"


def template_of(route):
    method, path = route.split()
    return method, re.sub("^C", C, re.sub("^W", W, path))


@pytest.fixture(scope="module")
def keys(shared_daemon):
    """A client of each role in one workspace, and a back end that spans them all."""
    home = shared_daemon.new_workspace()
    clients = {role: home.as_role(role, "ann" if role == "member" else None) for role in ROLES}
    return clients, home.using(home.post("/v1/keys", {"role": "backend"})["key"])


def verdict(client, route, workspace):
    """
    The query is checked after the key, the workspace and the role. So a parameter that no route
    has shows whether a call gets that far, and nothing is run, changed or deleted.
    """
    method, template = template_of(route)
    path = re.sub(r"\{\w+\}", "x", template.replace("{workspace}", workspace))
    reply = client.request(method, path, query={"no_such_parameter": 1}, expect=...)
    return "admitted" if reply.json.get("field") == "no_such_parameter" else reply["code"]


def test_the_table_knows_every_route_and_agrees_with_the_document(daemon):
    documented = {
        (method.upper(), path): set(operation["x-roles"]) if "x-roles" in operation else PUBLIC
        for path, operations in daemon.contract.document["paths"].items()
        for method, operation in operations.items()
    }
    assert documented == {template_of(route): roles for route, roles in ACCESS.items()}


@pytest.mark.parametrize("route", ACCESS)
def test_a_route_admits_only_its_roles_and_only_in_their_workspace(keys, route):
    clients, spanning_backend = keys
    home = spanning_backend.workspace
    public = ACCESS[route] == PUBLIC
    in_a_workspace = "{workspace}" in template_of(route)[1]

    def expected(role):
        return "admitted" if public or role in ACCESS[route] else "forbidden"

    anonymous = spanning_backend.using(None)
    assert verdict(anonymous, route, home) == ("admitted" if public else "key_required")
    assert verdict(spanning_backend, route, "default") == expected("backend")
    for role, client in clients.items():
        assert verdict(client, route, home) == expected(role), role
        if role == "system_admin":
            assert verdict(client, route, "default") == "admitted"
        elif in_a_workspace:
            # A foreign workspace looks like one that doesn't exist.
            assert verdict(client, route, "default") == "workspace_not_found", role
            assert verdict(client, route, "nowhere") == "workspace_not_found", role
