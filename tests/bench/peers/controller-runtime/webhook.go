package main

import (
	"context"
	"errors"
	"strconv"

	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type validator struct{}

func (validator) ValidateCreate(_ context.Context, item *Item) (admission.Warnings, error) {
	if item.Spec.Value > 10 {
		return nil, errors.New("the value is too large")
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, item *Item) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, item)
}

func (validator) ValidateDelete(context.Context, *Item) (admission.Warnings, error) { return nil, nil }

func serveWebhook(port, certificates string) error {
	number, err := strconv.Atoi(port)
	if err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: number, CertDir: certificates})
	server.Register("/validate", admission.WithValidator[*Item](scheme.Scheme, validator{}))
	return server.Start(ctrl.SetupSignalHandler())
}
