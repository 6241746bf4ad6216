package plan

// Store is one kind of credential store. Its paths are patterns for [Account.Expand].
type Store struct {
	Why   string
	Paths []string
}

// Stores is everything that is hidden without --hide.
var Stores = []Store{
	{"ssh keys", []string{"~/.ssh"}},
	{"gpg keys", []string{"~/.gnupg", "$GNUPGHOME"}},
	{"cloud credentials", []string{
		"~/.aws", "~/.azure", "~/.config/gcloud", "~/.boto", "~/.s3cfg", "~/.oci", "~/.config/doctl", "~/.config/hcloud",
		"~/.config/rclone", "~/.fly/config.yml", "~/.terraform.d/credentials.tfrc.json", "~/.terraformrc",
		"~/.pulumi/credentials.json", "~/.vault-token", "~/.databrickscfg", "~/.databricks/token-cache.json",
		"~/.wrangler/config", "~/.config/.wrangler/config", "~/Library/Preferences/.wrangler/config",
		"~/.local/share/com.vercel.cli/auth.json", "~/Library/Application Support/com.vercel.cli/auth.json",
		"$AWS_SHARED_CREDENTIALS_FILE", "$AWS_CONFIG_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "$AZURE_CONFIG_DIR", "$CLOUDSDK_CONFIG",
		"$GOOGLE_APPLICATION_CREDENTIALS", "$RCLONE_CONFIG", "$TF_CLI_CONFIG_FILE", "$DATABRICKS_CONFIG_FILE",
	}},
	{"coding agents' tokens", []string{
		"~/.claude/.credentials.json", "~/.claude/backups", "~/.claude.json", "~/.claude.json.backup", "$CLAUDE_CONFIG_DIR/.claude.json",
		"~/.codex/auth.json", "~/.codex/.credentials.json", "~/.gemini/oauth_creds.json", "~/.gemini/mcp-oauth-tokens.json",
		"~/.gemini/.env", "~/.qwen/oauth_creds.json", "~/.qwen/mcp-oauth-tokens.json", "~/.aider/oauth-keys.env",
		"~/.local/share/opencode/auth.json", "~/.local/share/opencode/mcp-auth.json",
		"~/.cache/confine/agents", "~/Library/Caches/confine/agents",
	}},
	{"container and cluster credentials", []string{
		"~/.docker/config.json", "~/.dockercfg", "~/.config/containers/auth.json", "~/.kube", "~/.config/helm/registry",
		"/etc/kubernetes", "/etc/rancher/k3s/k3s.yaml", "/run/secrets", "/run/user/$UID/containers/auth.json",
		"/run/containers/$UID/auth.json", "$REGISTRY_AUTH_FILE", "$KUBECONFIG", "$HELM_REGISTRY_CONFIG",
	}},
	{"package registry tokens", []string{
		"~/.npmrc", "~/.yarnrc.yml", "~/.pypirc", "~/.config/pypoetry/auth.toml", "~/.cargo/credentials",
		"~/.cargo/credentials.toml", "~/.gem/credentials", "~/.m2/settings.xml", "~/.m2/settings-security.xml",
		"~/.gradle/gradle.properties", "~/.composer/auth.json", "~/.config/composer/auth.json",
		"~/.nuget/NuGet/NuGet.Config", "~/.cache/huggingface/token", "~/.cache/huggingface/stored_tokens", "~/.huggingface/token",
		"~/.local/share/uv/credentials", "~/.local/share/gem/credentials",
		"~/.config/pnpm/rc", "~/.config/pnpm/auth.ini", "~/.config/pnpm/config.yaml",
		"~/Library/Preferences/pnpm/rc", "~/Library/Preferences/pnpm/auth.ini", "~/Library/Preferences/pnpm/config.yaml",
		"$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "$UV_CREDENTIALS_DIR", "$HF_TOKEN_PATH",
	}},
	{"git and forge tokens", []string{
		"~/.git-credentials", "~/.config/git/credentials", "~/.netrc", "~/.config/gh", "~/.config/hub",
		"~/.config/glab-cli", "~/.config/github-copilot", "$NETRC", "$GH_CONFIG_DIR", "$GLAB_CONFIG_DIR",
	}},
	{"confined's tokens and jobs", []string{"~/.local/state/confined"}},
	{"database passwords", []string{"~/.pgpass", "~/.my.cnf", "~/.mylogin.cnf", "$PGPASSFILE"}},
	{"keyrings and password stores", []string{
		"~/.local/share/keyrings", "~/.local/share/kwalletd", "~/.password-store", "~/.pki", "~/.config/op",
		"~/.config/sops/age", "~/.config/Bitwarden CLI", "~/.Xauthority", "~/Library/Keychains", "/Library/Keychains",
		"$PASSWORD_STORE_DIR", "$SOPS_AGE_KEY_FILE", "$XAUTHORITY",
	}},
	{"browser and mail profiles", []string{
		"~/.mozilla", "~/.config/mozilla", "~/.thunderbird", "~/.config/google-chrome", "~/.config/chromium",
		"~/.config/BraveSoftware", "~/.config/microsoft-edge", "~/.config/vivaldi", "~/.config/opera",
		"~/snap/firefox", "~/snap/chromium", "~/.var/app",
		"~/Library/Application Support/Google/Chrome", "~/Library/Application Support/Firefox",
		"~/Library/Application Support/BraveSoftware", "~/Library/Application Support/Microsoft Edge",
		"~/Library/Safari", "~/Library/Cookies", "~/Library/Mail",
	}},
	{"history holds typed secrets", []string{
		"~/.bash_history", "~/.zsh_history", "~/.sh_history", "~/.history", "~/.local/share/fish/fish_history",
		"~/.python_history", "~/.node_repl_history", "~/.psql_history", "~/.mysql_history", "$HISTFILE",
	}},
	{"password hashes", []string{
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/master.passwd",
		"/var/backups/shadow.bak", "/var/backups/gshadow.bak",
	}},
	{"the host's keys", []string{
		"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_dsa_key",
		"/etc/ssl/private", "/etc/pki/tls/private", "/etc/krb5.keytab", "/etc/wireguard", "/etc/NetworkManager/system-connections",
	}},
}
