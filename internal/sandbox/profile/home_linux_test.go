package profile

import "testing"

func TestTOMLLosesItsSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"registries.own = {index = 'sparse+https://u:HIDE@r.test/', token = '''\nHIDE'''}\n": "[registries]\n[registries.own]\nindex = 'sparse+https://r.test/'\n",
		"token = 'HIDE": "",
	} {
		if got := redactSettings("config.toml", text, nil, nil); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
