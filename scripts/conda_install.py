"""Install conda-forge packages into a folder, on a machine that has no conda."""

import argparse
import asyncio
import os
from pathlib import Path

from rattler import Gateway, PrefixRecord, VirtualPackage, VirtualPackageOverrides, install, solve


async def install_into(prefix: Path, specs: list[str], index: Path, packages: Path) -> None:
    # Preferring what is there keeps a second run from upgrading a folder that is in use.
    installed = [PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=index),
        locked_packages=installed,
        virtual_packages=VirtualPackage.detect(VirtualPackageOverrides.from_env()),
    )
    await install(records, prefix, cache_dir=packages, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where downloads are kept")
    parser.add_argument("--packages", type=Path, help="another place for all but the index")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    packages = arguments.packages or arguments.cache / "packages"
    asyncio.run(
        install_into(arguments.prefix, arguments.specs, arguments.cache / "index", packages)
    )
    # One of rattler's threads may still be in Python, which then aborts as it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
