# shellcheck shell=bash
# Installs outside programs into the user's cache, once per version. Other scripts source this.

# Prints the bin directory of NAME, first running COMMAND... PREFIX if it is not installed.
installed() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/mortise/$1
    shift
    if [[ ! -e $prefix/.complete ]]; then
        echo "Installing $prefix" >&2
        rm -rf "$prefix"
        mkdir -p "$(dirname "$prefix")"
        "$@" "$prefix" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix/bin"
}

# conda_package NAME VERSION: prints the bin directory of a conda-forge package.
conda_package() {
    installed "$1-$2" create_conda_environment "$1=$2"
}

# debian_package NAME: prints the bin directory of a Debian package, unpacked so that no service starts.
debian_package() {
    installed "debian-$1" unpack_debian_package "$1"
}

# python_packages FILE...: prints the bin directory of an environment that meets these requirements.
python_packages() {
    local requirements version
    requirements=$(cat "$@") || return
    version=$(python3 --version) || return
    installed "python-$(cksum <<<"$version $requirements" | cut -d ' ' -f 1)" \
        create_python_environment "$requirements"
}

# node_packages DIR: prints a node_modules directory that meets DIR's lock file.
node_packages() {
    local bin
    bin=$(installed "node-$(cksum <"$1/package-lock.json" | cut -d ' ' -f 1)" copy_node_packages "$1") || return
    echo "${bin%/bin}/node_modules"
}

# java_packages POM: prints a class path with the dependencies that POM names.
java_packages() {
    local bin
    bin=$(installed "java-$(cksum <"$1" | cut -d ' ' -f 1)" copy_java_packages "$1") || return
    echo "${bin%/bin}/*"
}

unpack_debian_package() (
    mkdir "$2" && cd "$2" || return
    apt-get download -q "$1" || { apt-get update -q && apt-get download -q "$1"; } || return
    dpkg-deb --extract ./*.deb . && rm ./*.deb && ln -s usr/bin bin
)

copy_node_packages() {
    mkdir "$2" && cp "$1"/package{,-lock}.json "$2" && npm ci --silent --ignore-scripts --prefix "$2"
}

copy_java_packages() {
    mvn --batch-mode --quiet --file "$1" dependency:copy-dependencies -DoutputDirectory="$2"
}

create_conda_environment() {
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install $1 from conda-forge, and is not on PATH"
        return 1
    fi
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$2" "$1"
}

create_python_environment() {
    python3 -m venv "$2" || return
    echo "$1" >"$2/requirements.txt"
    "$2/bin/pip" install --quiet --disable-pip-version-check --requirement "$2/requirements.txt"
}
