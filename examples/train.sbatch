#!/bin/bash
#SBATCH --job-name=tcic
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
# SIGTERM two minutes before the limit makes the run save. Submit this again to resume.
#SBATCH --signal=TERM@120

# Under Slurm, JAX gives each process one GPU: keep tasks and GPUs equal in number.
srun python -m tcic_jax.main --config tcic_coco_released --distributed \
    --config.data.path=data/coco --config.dtype=bfloat16 --workdir runs/tcic_coco_released
