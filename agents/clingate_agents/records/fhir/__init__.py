"""FHIR R4 Bundles and bulk exports, as one record for each patient."""

from clingate_agents.records.fhir.charts import records_of
from clingate_agents.records.fhir.resources import Resources

__all__ = ["Resources", "records_of"]
