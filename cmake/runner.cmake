# The small programs that run inside and around a job.
