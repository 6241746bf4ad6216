package toolchain

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/asn1"
	"slices"
)

// The object identifiers of RFC 7292 and RFC 8018, and one of Java's.
const (
	oidData          = "1.2.840.113549.1.7.1"
	oidEncryptedData = "1.2.840.113549.1.7.6"
	oidCertBag       = "1.2.840.113549.1.12.10.1.3"
	oidLocalKeyID    = "1.2.840.113549.1.9.21"
	oidJavaTrusted   = "2.16.840.1.113894.746875.1.1"
	oidPBES2         = "1.2.840.113549.1.5.13"
	oidHMACSHA256    = "1.2.840.113549.2.9"
	oidAES256CBC     = "2.16.840.1.101.3.4.1.42"
)

const maxIterations = 1_000_000

// tagged is a value whose identifier says what it is.
type tagged struct {
	ID    asn1.ObjectIdentifier
	Value asn1.RawValue `asn1:"optional"`
}

type safeBag struct {
	ID         asn1.ObjectIdentifier
	Value      asn1.RawValue
	Attributes []tagged `asn1:"optional,set"`
}

// decode reads DER that may be broken. Each caller checks what it then finds.
func decode[T any](data []byte) (value T) {
	_, _ = asn1.Unmarshal(data, &value)
	return value
}

// pkcs12Certificates returns the certificates of a store that is not encrypted,
// or is encrypted as keytool does it since Java 11.0.12. Keys are never decrypted.
func pkcs12Certificates(data []byte, password string) (certificates [][]byte) {
	store := decode[struct {
		Version int
		Content tagged
	}](data)
	for _, safe := range decode[[]tagged](decode[[]byte](store.Content.Value.Bytes)) {
		var bags []byte
		switch safe.ID.String() {
		case oidData:
			bags = decode[[]byte](safe.Value.Bytes)
		case oidEncryptedData:
			bags = decryptSafe(safe.Value.Bytes, password)
		}
		for _, bag := range decode[[]safeBag](bags) {
			// Java trusts the certificates that it has marked, and that of each key.
			trusted := slices.ContainsFunc(bag.Attributes, func(a tagged) bool { return a.ID.String() == oidJavaTrusted || a.ID.String() == oidLocalKeyID })
			if certificate := decode[[]byte](decode[tagged](bag.Value.Bytes).Value.Bytes); bag.ID.String() == oidCertBag && trusted && len(certificate) > 0 {
				certificates = append(certificates, certificate)
			}
		}
	}
	return certificates
}

// decryptSafe leaves the padding in, as DER gives its own length.
func decryptSafe(data []byte, password string) []byte {
	safe := decode[struct {
		Version int
		Content struct {
			ID     asn1.ObjectIdentifier
			Scheme tagged
			Text   []byte `asn1:"tag:0"`
		}
	}](data).Content
	scheme := decode[struct{ Derivation, Cipher tagged }](safe.Scheme.Value.FullBytes)
	derivation := decode[struct {
		Salt       []byte
		Iterations int
		KeyLength  int `asn1:"optional"`
		Hash       tagged
	}](scheme.Derivation.Value.FullBytes)
	vector := scheme.Cipher.Value.Bytes
	known := safe.Scheme.ID.String() == oidPBES2 && derivation.Hash.ID.String() == oidHMACSHA256 && scheme.Cipher.ID.String() == oidAES256CBC
	if !known || derivation.Iterations > maxIterations || len(vector) != aes.BlockSize || len(safe.Text)%aes.BlockSize != 0 {
		return nil
	}
	key, err := pbkdf2.Key(sha256.New, password, derivation.Salt, derivation.Iterations, 32)
	if err != nil {
		return nil
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil
	}
	plain := make([]byte, len(safe.Text))
	cipher.NewCBCDecrypter(block, vector).CryptBlocks(plain, safe.Text)
	return plain
}
