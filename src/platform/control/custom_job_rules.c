#include "platform/control/custom_job.h"
#include "platform/control/machine_spec.h"

#define POOLS "jobSpec.workerPoolSpecs"
#define NO_VPC "jobs use the network of the server's machine, and there is no VPC"
#define NO_MOUNTS                                                                                  \
    "mount it on the server's machine, and list the folder under `sandbox` in config.yaml"

const struct field_rule custom_job_rules[] = {
    {"displayName", HONOURED},
    {"labels", HONOURED},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},

    {POOLS ".containerSpec", HONOURED},
    {POOLS ".pythonPackageSpec", HONOURED},
    {POOLS ".replicaCount", HONOURED},
    {POOLS ".machineSpec.machineType", HONOURED,
     "it sets limits on CPU and memory, scaled down if the machine is smaller"},
    {POOLS ".machineSpec.acceleratorType", HONOURED},
    {POOLS ".machineSpec.acceleratorCount", HONOURED},
    {POOLS ".machineSpec.gpuPartitionSize", HARMLESS, NO_PARTITIONS},
    {POOLS ".machineSpec.tpuTopology", HONOURED, "only that of one machine's TPUs"},
    {POOLS ".machineSpec.reservationAffinity", HARMLESS, "the machine is yours already"},
    {POOLS ".diskSpec", HARMLESS, "replicas share the disk that holds the server's home"},
    {POOLS ".nfsMounts", REFUSED, NO_MOUNTS},
    {POOLS ".lustreMounts", REFUSED, NO_MOUNTS},

    {"jobSpec.scheduling.timeout", HONOURED},
    {"jobSpec.scheduling.restartJobOnWorkerRestart", HONOURED},
    {"jobSpec.scheduling.disableRetries", HONOURED},
    {"jobSpec.scheduling.strategy", HONOURED,
     "SPOT borrows idle room, and is pre-empted; every other strategy is an ordinary job"},
    {"jobSpec.scheduling.maxWaitDuration", HARMLESS,
     "it belongs to FLEX_START; a queued job waits until it starts or is cancelled"},

    {"jobSpec.baseOutputDirectory", HONOURED},
    {"jobSpec.serviceAccount", HONOURED},
    {"jobSpec.experiment", HONOURED,
     "the job gets it as AIP_EXPERIMENT_NAME, and a run of its own unless it names one"},
    {"jobSpec.experimentRun", HONOURED, "the job gets it as AIP_EXPERIMENT_RUN_NAME"},
    {"jobSpec.protectedArtifactLocationId", HARMLESS, "all is stored on the server's machine"},
    {"jobSpec.tensorboard", HONOURED,
     "it gets the job's [scalars](metrics.md#a-jobs-metrics), in an experiment with the job's id"},
    {"jobSpec.models", REFUSED, "pass the model's gs:// URI as an argument instead"},
    {"jobSpec.persistentResourceId", HONOURED, "it runs in that [pool](pools.md)"},
    {"jobSpec.network", REFUSED, NO_VPC},
    {"jobSpec.reservedIpRanges", REFUSED, NO_VPC},
    {"jobSpec.pscInterfaceConfig", REFUSED, NO_VPC},
    {"jobSpec.enableWebAccess", REFUSED,
     "there is no shell into a job; try `trainyard jobs replay`"},
    {"jobSpec.enableDashboardAccess", REFUSED, "the server does not relay a job's dashboard"},
    {0},
};
