package profile

// A tool is what the profile knows of one program, or of one family.
// A path may start with "~", the home directory, or "$NAME", a place. The rest of it may be a pattern.
type tool struct {
	places    []place
	settings  []settingsFile // copied without their secrets
	caches    []string       // downloads and results, which serve inside and are never changed from there
	indexes   []string       // what in those lists the rest, and is rewritten
	programs  []string       // where it installs commands; caches too, if they hold nothing else
	secrets   []string       // files in its caches that may hold a login
	installed []string       // toolchains and packages, which may be read
	roots     []string       // variables that name more of those
	linked    []string       // paths, from a directory of installed packages, that show that it may have hard links into a cache
	variables []string       // patterns for the names of settings, which are passed on without their secrets
	trust     []string       // variables that name a file or directory of certificate authorities
	trustKeys []string       // keys in its settings that do
	env       []string       // NAME=VALUE
}

// A place is a directory in which a tool keeps its files.
type place struct {
	name     string // the variable that moves it; a name with a dot is no variable
	key      string // the key in the tool's settings that does
	standard string // empty if it has none but what the variable names
	told     bool   // the variable is set even if the caller has not set it
	readOnly bool   // the tool can use it so, where it can have no layer
}

type settingsFile struct {
	variable string // which names another file
	standard string
	extra    string   // a line to add
	only     []string // if a secret can have any name there, how the lines to keep begin
	without  []string // in TOML or JSON, the keys under which it can
}

// tools returns the table. A place comes before those that start from it.
func tools() []tool {
	composerLogins := []string{"github-oauth", "gitlab-oauth", "bitbucket-oauth", "http-basic", "bearer", "custom-headers", "client-certificate", "options"}
	return []tool{
		{ // every program
			places: []place{
				{name: "XDG_CACHE_HOME", standard: "~/.cache"},
				{name: "XDG_CONFIG_HOME", standard: "~/.config"},
				{name: "XDG_DATA_HOME", standard: "~/.local/share", readOnly: true},
				{name: "XDG_STATE_HOME", standard: "~/.local/state", readOnly: true},
			},
			programs:  []string{"~/.local/bin"},
			installed: []string{"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/texmf", "/var/lib/ghc", "/var/cache/fontconfig"},
			trust:     []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE"},
		},
		{ // Go
			places: []place{
				{name: "GOPATH", key: "GOPATH", standard: "~/go"},
				{name: "GOMODCACHE", key: "GOMODCACHE", standard: "$GOPATH/pkg/mod"},
				{name: "GOCACHE", key: "GOCACHE", standard: "$XDG_CACHE_HOME/go-build"},
			},
			settings: []settingsFile{{variable: "GOENV", standard: "$XDG_CONFIG_HOME/go/env"}},
			caches:   []string{"$GOMODCACHE", "$GOCACHE", "$GOPATH/pkg/sumdb", "$GOPATH/bin", "$XDG_CACHE_HOME/golangci-lint", "$XDG_CACHE_HOME/staticcheck"},
			roots:    []string{"GOROOT"},
			variables: []string{
				"GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOWORK", "GO111MODULE",
				"GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64", "GOEXPERIMENT", "GOFIPS140", "CGO_*FLAGS",
			},
			env: []string{"TEST_TELEMETRY_DIR=/dev/null"}, // or go starts a process to report on itself
		},
		{ // npm and Node.js
			places:   []place{{name: "npm_config_cache", key: "cache", standard: "~/.npm"}},
			settings: []settingsFile{{variable: "npm_config_userconfig", standard: "~/.npmrc"}},
			caches:   []string{"$npm_config_cache/_cacache", "$npm_config_cache/_npx", "$XDG_CACHE_HOME/node-gyp"},
			variables: []string{
				"npm_config_registry", "npm_config_@*:registry", "npm_config_ignore?scripts", "npm_config_strict?ssl", "npm_config_*offline",
				"npm_config_audit", "npm_config_fund", "npm_config_before", "npm_config_min*release?age", "npm_config_omit", "npm_config_save?exact",
				"npm_config_legacy?peer?deps", "NODE_ENV",
			},
			trust:     []string{"NODE_EXTRA_CA_CERTS", "npm_config_cafile"},
			trustKeys: []string{"cafile"},
			env:       []string{"npm_config_update_notifier=false"},
		},
		{ // pnpm, which would put a store in the workspace, since that is another mount than the home
			places: []place{
				{name: "PNPM_HOME", standard: "$XDG_DATA_HOME/pnpm"},
				{name: "pnpm_config_store_dir", key: "store-dir", standard: "$PNPM_HOME/store", told: true},
			},
			settings: []settingsFile{
				{variable: "npm_config_userconfig", standard: "~/.npmrc"},
				{standard: "$XDG_CONFIG_HOME/pnpm/rc", extra: "store-dir=$pnpm_config_store_dir"},
				{standard: "$XDG_CONFIG_HOME/pnpm/config.yaml"},
			},
			caches:    []string{"$pnpm_config_store_dir", "$XDG_CACHE_HOME/pnpm", "$PNPM_HOME/.tools"},
			indexes:   []string{"$pnpm_config_store_dir/*/index.db"},
			installed: []string{"$PNPM_HOME/global", "$PNPM_HOME/nodejs"},
			linked:    []string{".pnpm"},
			variables: []string{"pnpm_config_registry", "pnpm_config_ignore_scripts", "pnpm_config_minimum_release_age"},
			trustKeys: []string{"cafile"},
		},
		{ // Corepack
			places:    []place{{name: "COREPACK_HOME", standard: "$XDG_CACHE_HOME/node/corepack", readOnly: true}},
			caches:    []string{"$COREPACK_HOME"},
			indexes:   []string{"$COREPACK_HOME/lastKnownGood.json"},
			variables: []string{"COREPACK_NPM_REGISTRY", "COREPACK_ENABLE_*", "COREPACK_DEFAULT_TO_LATEST", "COREPACK_INTEGRITY_KEYS"},
		},
		{ // Yarn
			places:   []place{{name: "YARN_GLOBAL_FOLDER", standard: "~/.yarn/berry"}, {name: "YARN_CACHE_FOLDER", key: "cache-folder"}},
			settings: []settingsFile{{standard: "~/.yarnrc"}, {standard: "~/.yarnrc.yml"}},
			caches: []string{
				"$XDG_CACHE_HOME/yarn", "$YARN_CACHE_FOLDER", "$YARN_GLOBAL_FOLDER/cache", "$YARN_GLOBAL_FOLDER/metadata",
				"/usr/local/share/.cache/yarn", // root's
			},
			variables: []string{"YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_ENABLE_*", "YARN_IGNORE_SCRIPTS"},
			linked:    []string{".yarn-state.yml"},
			trustKeys: []string{"cafile", "httpsCaFilePath"},
		},
		{ // Bun and Deno
			places:   []place{{name: "BUN_INSTALL_CACHE_DIR", standard: "~/.bun/install/cache"}, {name: "DENO_DIR", standard: "$XDG_CACHE_HOME/deno"}},
			settings: []settingsFile{{standard: "~/.bunfig.toml"}},
			caches:   []string{"$BUN_INSTALL_CACHE_DIR", "$DENO_DIR/npm", "$DENO_DIR/remote"},
			linked:   []string{"../bun.lock", "../../../bun.lock", "../bun.lockb", ".deno"},
			trust:    []string{"DENO_CERT"},
		},
		{ // browsers for tests
			places: []place{
				{name: "PLAYWRIGHT_BROWSERS_PATH", standard: "$XDG_CACHE_HOME/ms-playwright", readOnly: true},
				{name: "PUPPETEER_CACHE_DIR", standard: "~/.cache/puppeteer", readOnly: true},
				{name: "CYPRESS_CACHE_FOLDER", standard: "$XDG_CACHE_HOME/Cypress", readOnly: true},
			},
			caches: []string{"$PLAYWRIGHT_BROWSERS_PATH", "$PUPPETEER_CACHE_DIR", "$CYPRESS_CACHE_FOLDER", "$XDG_CACHE_HOME/electron"},
		},
		{ // pip, pipx, Poetry and pyenv
			places: []place{{name: "PIP_CACHE_DIR", key: "cache-dir", standard: "$XDG_CACHE_HOME/pip"}},
			settings: []settingsFile{
				{standard: "~/.pip/pip.conf"},
				{standard: "$XDG_CONFIG_HOME/pip/pip.conf"},
				{variable: "PIP_CONFIG_FILE"},
				{standard: "$XDG_CONFIG_HOME/pypoetry/config.toml"},
			},
			caches:    []string{"$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry", "~/.local/lib/python*"},
			installed: []string{"~/.pyenv", "$XDG_DATA_HOME/pipx/venvs", "~/.local/pipx/venvs", "~/.local/lib/python*"},
			roots:     []string{"PYENV_ROOT"},
			variables: []string{"PIP_*INDEX*", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST", "PIP_*_BINARY", "PIP_REQUIRE_*", "PIP_DISABLE_PIP_VERSION_CHECK", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"},
			trust:     []string{"PIP_CERT", "REQUESTS_CA_BUNDLE"},
			trustKeys: []string{"cert"},
		},
		{ // uv
			places:    []place{{name: "UV_CACHE_DIR", key: "cache-dir", standard: "$XDG_CACHE_HOME/uv"}},
			settings:  []settingsFile{{variable: "UV_CONFIG_FILE", standard: "$XDG_CONFIG_HOME/uv/uv.toml"}},
			caches:    []string{"$UV_CACHE_DIR"},
			installed: []string{"$XDG_DATA_HOME/uv/python", "$XDG_DATA_HOME/uv/tools"},
			roots:     []string{"UV_PYTHON_INSTALL_DIR"},
			linked:    []string{"../../../pyvenv.cfg"},
			variables: []string{
				"UV_INDEX", "UV_*INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_STRATEGY", "UV_FIND_LINKS", "UV_OFFLINE", "UV_NO_BUILD", "UV_FROZEN", "UV_LOCKED",
				"UV_EXCLUDE_NEWER", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_PYTHON_DOWNLOADS",
			},
			env: []string{"UV_LINK_MODE=copy"}, // it cannot link from one mount to another, and would warn of that
		},
		{ // Conda and Mamba
			settings:  []settingsFile{{variable: "CONDARC", standard: "~/.condarc"}, {variable: "MAMBARC", standard: "~/.mambarc"}},
			variables: []string{"CONDA_CHANNELS", "CONDA_OFFLINE"},
			trustKeys: []string{"ssl_verify"},
		},
		{ // pre-commit
			places:    []place{{name: "PRE_COMMIT_HOME", standard: "$XDG_CACHE_HOME/pre-commit"}},
			caches:    []string{"$PRE_COMMIT_HOME"},
			indexes:   []string{"$PRE_COMMIT_HOME/db.db"},
			variables: []string{"SKIP"},
		},
		{ // Cargo and rustup
			places:    []place{{name: "CARGO_HOME", standard: "~/.cargo"}},
			settings:  []settingsFile{{standard: "$CARGO_HOME/config.toml"}, {standard: "$CARGO_HOME/config"}},
			caches:    []string{"$CARGO_HOME/registry", "$CARGO_HOME/git", "$CARGO_HOME/bin"},
			indexes:   []string{"$CARGO_HOME/registry/index"},
			installed: []string{"~/.rustup"},
			roots:     []string{"RUSTUP_HOME"},
			variables: []string{"CARGO_REGISTRIES_*_INDEX", "CARGO_REGISTRY_DEFAULT", "CARGO_NET_*", "CARGO_INCREMENTAL", "CARGO_BUILD_TARGET", "CARGO_PROFILE_*", "RUSTFLAGS", "RUST_BACKTRACE"},
			trust:     []string{"CARGO_HTTP_CAINFO"},
			trustKeys: []string{"cainfo"},
		},
		{ // Maven, Gradle and Java
			places: []place{{name: "maven.repo.local", key: "localRepository", standard: "~/.m2/repository"}, {name: "GRADLE_USER_HOME", standard: "~/.gradle"}},
			settings: []settingsFile{
				{standard: "~/.m2/settings.xml"},
				{standard: "~/.m2/toolchains.xml"},
				{standard: "$GRADLE_USER_HOME/gradle.properties", only: []string{"org.gradle.", "systemProp.", "kotlin.", "android."}},
			},
			caches: []string{
				"$maven.repo.local", "~/.m2/wrapper",
				"$GRADLE_USER_HOME/caches/modules-2", "$GRADLE_USER_HOME/wrapper", "$GRADLE_USER_HOME/jdks",
			},
			installed: []string{"~/.sdkman"},
			roots:     []string{"SDKMAN_DIR", "JAVA_HOME"},
			variables: []string{"MAVEN_OPTS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS"},
			trustKeys: []string{"systemProp.javax.net.ssl.trustStore", "-Djavax.net.ssl.trustStore"},
		},
		{ // RubyGems and Bundler
			places: []place{{name: "GEM_HOME", readOnly: true}},
			settings: []settingsFile{
				{standard: "~/.gemrc"},
				{standard: "~/.bundle/config", only: []string{"---", "BUNDLE_MIRROR__", "BUNDLE_PATH:", "BUNDLE_JOBS:", "BUNDLE_WITHOUT:", "BUNDLE_FROZEN:", "BUNDLE_SSL_CA_CERT:"}},
			},
			caches:    []string{"$GEM_HOME", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby", "~/.bundle/cache"},
			installed: []string{"/var/lib/gems", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby"},
			variables: []string{"GEM_PATH", "BUNDLE_MIRROR__*", "BUNDLE_PATH", "BUNDLE_WITHOUT", "BUNDLE_FROZEN"},
			trustKeys: []string{":ssl_ca_cert", "BUNDLE_SSL_CA_CERT"},
		},
		{ // Composer
			places: []place{{name: "COMPOSER_CACHE_DIR", standard: "$XDG_CACHE_HOME/composer"}},
			settings: []settingsFile{
				{standard: "~/.composer/config.json", without: composerLogins},
				{standard: "$XDG_CONFIG_HOME/composer/config.json", without: composerLogins},
			},
			caches:    []string{"$COMPOSER_CACHE_DIR/files", "~/.composer/cache/files"},
			variables: []string{"COMPOSER_ALLOW_SUPERUSER", "COMPOSER_NO_*", "COMPOSER_ROOT_VERSION"},
			trust:     []string{"COMPOSER_CAFILE"},
			trustKeys: []string{`"cafile"`},
		},
		{ // ccache
			places:    []place{{name: "CCACHE_DIR", standard: "$XDG_CACHE_HOME/ccache"}},
			caches:    []string{"$CCACHE_DIR", "~/.ccache"},
			secrets:   []string{"$CCACHE_DIR/ccache.conf", "~/.ccache/ccache.conf"},
			variables: []string{"CCACHE_BASEDIR", "CCACHE_SLOPPINESS", "CCACHE_COMPILERCHECK", "CCACHE_*HASHDIR", "CCACHE_MAXSIZE", "CCACHE_DISABLE"},
		},
		{ // version managers
			settings:  []settingsFile{{standard: "$XDG_CONFIG_HOME/mise/config.toml", without: []string{"env"}}},
			roots:     []string{"NVM_DIR", "VOLTA_HOME", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR"},
			installed: []string{"~/.nvm", "~/.asdf", "~/.volta", "~/.rbenv", "$XDG_DATA_HOME/mise", "$XDG_STATE_HOME/mise", "$XDG_DATA_HOME/fnm"},
		},
	}
}
