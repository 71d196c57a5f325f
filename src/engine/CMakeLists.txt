octavo_library(octavo_engine PUBLIC octavo_comm octavo_model octavo_sched octavo_text
                             PRIVATE octavo_backend_cpu octavo_backend_ref)
