import sys

from bre_jax.cli.main import main

sys.exit(main())
