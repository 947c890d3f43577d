# Sourced by the scripts that need Opsmith installed. Set PYTHON to choose the interpreter.

# setup EXTRAS: enter the repository, and its .venv with those extras of pyproject.toml installed.
setup() {
    cd "$(dirname "$0")/.."
    if [ ! -x .venv/bin/pip ]; then
        "${PYTHON:-python3}" -c 'import sys; sys.version_info < (3, 11) and sys.exit(
            "Opsmith needs Python 3.11 or later: set PYTHON to such an interpreter")'
        "${PYTHON:-python3}" -m venv .venv
    fi
    PATH="$PWD/.venv/bin:$PATH"
    if ! cmp -s pyproject.toml ".venv/installed-$1"; then
        echo "Installing Opsmith into .venv" >&2
        python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
        cp pyproject.toml ".venv/installed-$1"
    fi
}
