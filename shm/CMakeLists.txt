profd_folder_library(shm)
# Square roots become one instruction, so that libprofd needs no libm.
set_source_files_properties(shm_totals.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-math-errno")
