"""Routes a model-written case every second, and exports the client's counters to Prometheus."""

import os
import time

from opentelemetry import metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import start_http_server

from clingate import Gate, last_decision

CASE = """A 68-year-old man comes to the clinic because of a tremor of his right hand for 14 months.
The tremor is present at rest. His handwriting has become smaller and he walks more slowly.
Neurologic examination shows cogwheel rigidity of the right arm and a shuffling gait."""

metrics.set_meter_provider(MeterProvider([PrometheusMetricReader()]))
start_http_server(int(os.environ["METRICS_PORT"]), os.environ["METRICS_HOST"].strip("[]"))

route = Gate().wrap(lambda case: "the LLM's answer", ask="specialty")
while True:
    print(route(CASE), last_decision().reason.name, flush=True)
    time.sleep(1)
