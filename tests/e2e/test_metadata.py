"""MetadataService over REST."""

import pytest

from members import add_user, unique
from site_rig import REGION


class Store:
    """The default store of a project that no other test has."""

    def __init__(self, site):
        self.site, self.project = site, unique("p")
        self.location = f"projects/{self.project}/locations/{REGION}"
        self.name = f"{self.location}/metadataStores/default"

    def call(self, method, name, body=None, status=200, token=None, **query):
        options = {"json": body, "params": query, "status": status, "token": token}
        answer = self.site.request(method, f"/v1/{name}", **options).json()
        return answer if status == 200 else answer["error"]["message"]

    def add(self, kind, id, status=200, **fields):
        return self.call("POST", f"{self.name}/{kind}s", fields, status, **{f"{kind}Id": id})

    def names(self, kind, *ids):
        return [f"{self.name}/{kind}s/{id}" for id in ids]

    def ids(self, kind, filter="", **query):
        return ids_of(self.call("GET", f"{self.name}/{kind}s", filter=filter, **query), kind)

    def adopt(self, parent, *children, verb="add", status=200):
        body = {"childContexts": self.names("context", *children)}
        return self.call(
            "POST", f"{self.name}/contexts/{parent}:{verb}ContextChildren", body, status
        )

    def run(self, id, inputs, outputs):
        self.add("execution", id)
        events = [{"artifact": name, "type": "INPUT"} for name in self.names("artifact", *inputs)]
        events += [
            {"artifact": name, "type": "OUTPUT"} for name in self.names("artifact", *outputs)
        ]
        self.call("POST", f"{self.name}/executions/{id}:addExecutionEvents", {"events": events})


def ids_of(answer, kind):
    return [node["name"].rpartition("/")[2] for node in answer.get(f"{kind}s", [])]


@pytest.fixture
def store(site):
    return Store(site)


def test_the_default_store_is_made_on_first_use_and_others_by_request(store):
    assert store.ids("context") == []
    store.call("GET", store.name, status=404)
    store.add("context", "one")
    schemas = store.call("GET", f"{store.name}/metadataSchemas", filter="schema_type=CONTEXT_TYPE")
    assert "system-experiment-run-v0-0-1" in ids_of(schemas, "metadataSchema")

    stores = f"{store.location}/metadataStores"
    store.call("POST", f"{stores}/other/contexts", {}, 404)
    store.call("GET", f"{stores}/other/contexts", status=404)
    assert store.call("POST", stores, {"description": "x"}, metadataStoreId="other")["done"]
    store.call("POST", stores, {}, 409, metadataStoreId="other")
    inside = store.call("POST", f"{stores}/other/contexts", {})["name"]
    join = f"{store.name}/contexts/one:addContextChildren"
    assert "is not a name like" in store.call("POST", join, {"childContexts": [inside]}, 400)
    assert store.call("DELETE", f"{stores}/other")["done"]
    store.call("GET", inside, status=404)
    assert ids_of(store.call("GET", stores), "metadataStore") == ["default"]


@pytest.mark.parametrize("kind", ["artifact", "context", "execution"])
def test_updates_etags_and_deletes(store, kind):
    first = store.add(kind, "a", displayName="A", metadata={" x ": 1, "y": 2})
    assert first["metadata"] == {"x": 1, "y": 2}
    store.add(kind, "a", 409)
    name, missing = store.names(kind, "a", "b")

    second = store.call("PATCH", name, first | {"description": "d"})
    assert int(second["etag"]) > int(first["etag"])
    assert "does not match server `etag`" in store.call("PATCH", name, first, 409)
    wish = {"metadata": {"x": 3}, "displayName": "B"}
    masked = store.call("PATCH", name, wish, updateMask="metadata.x")
    assert (masked["metadata"], masked["displayName"]) == ({"x": 3, "y": 2}, "A")
    whole = store.call("PATCH", name, wish)
    assert (whole["metadata"], whole["displayName"], whole["description"]) == ({"x": 3}, "B", "d")
    assert store.ids(kind, "metadata.x.number_value=3") == ["a"]
    assert store.ids(kind, "metadata.y.number_value=2") == []
    assert "labels" in store.call("PATCH", name, {"labels": {"No": "x"}}, 400)
    assert "limit" in store.call("PATCH", name, {"metadata": {"x": "x" * 2**20}}, 400)

    store.call("PATCH", missing, wish, 404)
    assert store.call("PATCH", missing, wish, allowMissing="true")["displayName"] == "B"
    store.call("DELETE", name, status=400, etag=first["etag"])
    assert store.call("DELETE", name, etag=whole["etag"])["done"]
    assert store.ids(kind) == ["b"]


def test_contexts_form_a_graph_without_cycles(store):
    top, middle, _ = (store.add("context", id) for id in ("top", "middle", "leaf"))
    store.adopt("top", "middle", "leaf")
    store.adopt("middle", "leaf", "leaf")
    [leaf] = store.names("context", "leaf")
    assert store.call("GET", leaf)["parentContexts"] == [top["name"], middle["name"]]
    assert "cycle" in store.adopt("leaf", "top", status=400)
    assert "cycle" in store.adopt("leaf", "leaf", status=400)
    assert "childContexts[0]" in store.adopt("top", "absent", status=404)
    assert store.ids("context", f'parent_contexts:"{store.name}/contexts/top"') == [
        "leaf",
        "middle",
    ]
    assert store.ids("context", f'child_contexts:"{leaf}"') == ["middle", "top"]

    # A copy from before it had a parent is still current, and does not take the parent away.
    assert store.call("PATCH", middle["name"], middle)["parentContexts"] == [top["name"]]
    store.adopt("middle", "leaf", verb="remove")
    assert store.call("GET", leaf)["parentContexts"] == [top["name"]]
    store.call("DELETE", top["name"])
    assert "parentContexts" not in store.call("GET", leaf)


def test_lineage_queries(store):
    for id in ("raw", "clean", "model", "report"):
        store.add("artifact", id, displayName=id)
    store.run("prepare", ["raw"], ["clean"])
    store.run("train", ["clean", "clean"], ["model", "report"])

    def around(**query):
        graph = store.call(
            "GET", f"{store.name}/artifacts/raw:queryArtifactLineageSubgraph", **query
        )
        return ids_of(graph, "artifact"), ids_of(graph, "execution"), len(graph["events"])

    assert around() == (["raw", "clean", "model", "report"], ["prepare", "train"], 5)
    assert around(maxHops=2) == (["raw", "clean"], ["prepare"], 2)
    assert around(filter='display_name!="clean"') == (["raw"], ["prepare"], 1)
    own = store.call("GET", f"{store.name}/executions/prepare:queryExecutionInputsAndOutputs")
    events = [(e["type"], e["artifact"].rpartition("/")[2]) for e in own["events"]]
    assert events == [("INPUT", "raw"), ("OUTPUT", "clean")]

    run = store.add("context", "run")["name"]
    members = {
        "artifacts": store.names("artifact", "raw", "model"),
        "executions": store.names("execution", "train"),
    }
    store.call("POST", f"{run}:addContextArtifactsAndExecutions", members)
    assert store.ids("artifact", f'in_context("{run}")') == ["model", "raw"]
    assert len(store.call("GET", f"{run}:queryContextLineageSubgraph")["events"]) == 1
    store.call("DELETE", f"{store.name}/artifacts/clean")
    assert around() == (["raw"], ["prepare"], 1)
    untyped = {"events": [{"artifact": members["artifacts"][0]}]}
    add = f"{store.name}/executions/train:addExecutionEvents"
    assert store.call("POST", add, untyped, 400) == "events[0]: type is required"


def test_pages_and_purges(store):
    for i in range(5):
        store.add("artifact", f"a{i}", displayName=f"n{i % 2}", metadata={"i": i})
    query, seen = {"orderBy": "display_name desc, create_time", "pageSize": 2, "pageToken": ""}, []
    while query["pageToken"] is not None:
        page = store.call("GET", f"{store.name}/artifacts", **query)
        seen += ids_of(page, "artifact")
        query["pageToken"] = page.get("nextPageToken")
    assert seen == ["a1", "a3", "a0", "a2", "a4"]

    purge, wish = f"{store.name}/artifacts:purge", {"filter": "metadata.i.number_value>=3"}
    assert store.call("POST", purge, {"filter": " ", "force": True}, 400) == "filter is required"
    trial = store.call("POST", purge, wish)["response"]
    assert (trial["purgeCount"], len(trial["purgeSample"])) == ("2", 2)
    assert len(store.ids("artifact")) == 5
    assert store.call("POST", purge, wish | {"force": True})["response"]["purgeCount"] == "2"
    assert store.ids("artifact") == ["a2", "a1", "a0"]


def test_a_schema_gives_the_types_of_fields(store):
    store.add("context", "first")
    text = "title: acme.Table\ntype: object\nproperties:\n  rows: {type: integer}\n"
    schema = {"schema": text, "schemaVersion": "1.0.0", "schemaType": "ARTIFACT_TYPE"}
    store.add("metadataSchema", "table", **schema)
    store.add("metadataSchema", "again", 409, **schema)
    assert "line" in store.add("metadataSchema", "broken", 400, schema="title: [")
    assert "reserved" in store.add("metadataSchema", "ours", 400, schema="title: system.Mine")

    store.add("artifact", "fits", schemaTitle="acme.Table", metadata={"rows": 3, "other": "x"})
    refusal = store.add("artifact", "not", 400, schemaTitle="acme.Table", metadata={"rows": 1.5})
    assert refusal == "metadata does not fit acme.Table: rows: it must be of type integer"
    assert "is for artifacts" in store.add("context", "not", 400, schemaTitle="acme.Table")
    assert "is for contexts" in store.add("artifact", "not", 400, schemaTitle="system.Experiment")


def test_a_project_keeps_its_metadata_to_itself(site, store):
    name = store.add("context", "mine")["name"]
    viewer = add_user(site, "viewer", store.project).token
    store.call("GET", f"{name}:queryContextLineageSubgraph", token=viewer)
    store.call("PATCH", name, {}, 403, token=viewer)

    other = Store(site)
    theirs = other.add("context", "theirs")["name"]
    store.call("GET", theirs, status=403, token=viewer)
    store.call("GET", f"{other.name}/contexts", status=403, token=viewer)
    store.call("POST", f"{name}:addContextChildren", {"childContexts": [theirs]}, 400)
