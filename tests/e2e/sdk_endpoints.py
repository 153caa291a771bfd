"""An endpoint's whole life through Google's SDK. Arguments: the transport, and a model's name."""

import sys

import pytest
from google.api_core import exceptions
from google.cloud import aiplatform, aiplatform_v1beta1

transport, model_name = sys.argv[1:]
aiplatform.init(location="us-central1", api_transport=transport)
ROW = [5.1, 3.5, 1.4, 0.2]


def resources_of(id):
    [found] = (model for model in endpoint.list_models() if model.id == id)
    return found.dedicated_resources


def newest():
    return endpoint.list_models()[-1].id


model = aiplatform.Model(model_name)
endpoint = aiplatform.Endpoint.create(
    display_name=transport,
    endpoint_id=f"over-{transport}",
    labels={"via": transport},
    enable_request_response_logging=True,
    request_response_logging_sampling_rate=0.5,
)
assert [e.name for e in aiplatform.Endpoint.list(f"labels.via={transport}")] == [endpoint.name]

model.deploy(
    endpoint,
    machine_type="n1-standard-2",
    max_replica_count=2,
    autoscaling_target_cpu_utilization=70,
    autoscaling_target_request_count_per_minute=6000,
)
first = newest()
assert endpoint.traffic_split == {first: 100}
assert [spec.target for spec in resources_of(first).autoscaling_metric_specs] == [70, 6000]
answer = endpoint.predict([ROW])
assert (answer.predictions, answer.deployed_model_id) == ([0], first)

endpoint.deploy(model, traffic_percentage=25, min_replica_count=0)
second = newest()
assert endpoint.traffic_split == {first: 75, second: 25}

endpoint.update(description="changed", traffic_split={first: 0, second: 100})
assert endpoint.gca_resource.description == "changed"
assert endpoint.predict([ROW]).deployed_model_id == second

beta = aiplatform_v1beta1.EndpointServiceClient(
    transport=transport, client_options={"api_endpoint": "us-central1-aiplatform.googleapis.com"}
)
resources = {"max_replica_count": 3, "scale_to_zero_spec": {"idle_scaledown_period": "600s"}}
changed = beta.mutate_deployed_model(
    endpoint=endpoint.resource_name,
    deployed_model={"id": first, "dedicated_resources": resources},
    update_mask={"paths": [f"dedicated_resources.{name}" for name in resources]},
).result()
spec = changed.deployed_model.dedicated_resources.scale_to_zero_spec
assert spec.idle_scaledown_period.seconds == 600
assert (resources_of(first).min_replica_count, resources_of(first).max_replica_count) == (1, 3)

with pytest.raises(exceptions.BadRequest, match="undeploy them first"):
    endpoint.delete()

endpoint = aiplatform.Endpoint(endpoint.resource_name)
if transport == "grpc":
    endpoint.undeploy(second, traffic_split={first: 100})
    assert endpoint.traffic_split == {first: 100}
    endpoint.undeploy_all()
    assert endpoint.list_models() == []
endpoint.delete(force=True)
assert aiplatform.Endpoint.list(f"labels.via={transport}") == []
