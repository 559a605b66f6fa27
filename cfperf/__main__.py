import sys

from cfperf.cli import main

sys.exit(main())
