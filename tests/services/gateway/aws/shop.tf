# For test_opentofu.py. AWS_ENDPOINT_URL points every service at Tidelog.
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  max_retries                 = 1
}

variable "size" { type = number }
variable "image" { type = string }

resource "aws_launch_template" "web" {
  name          = "web"
  image_id      = var.image
  instance_type = "t3.micro"
  user_data     = base64encode("hello")
  tags          = { team = "shop" }
}

resource "aws_autoscaling_group" "web" {
  name                      = "web"
  vpc_zone_identifier       = ["subnet-1"]
  min_size                  = var.size
  max_size                  = 4
  health_check_grace_period = 0
  wait_for_capacity_timeout = "0"

  launch_template {
    id      = aws_launch_template.web.id
    version = aws_launch_template.web.latest_version
  }

  instance_refresh {
    strategy = "Rolling"
    preferences {
      min_healthy_percentage = 50
      instance_warmup        = 0
    }
  }
}

resource "aws_autoscaling_policy" "grow" {
  name                   = "grow"
  autoscaling_group_name = aws_autoscaling_group.web.name
  policy_type            = "StepScaling"
  adjustment_type        = "ChangeInCapacity"

  step_adjustment {
    metric_interval_lower_bound = 0
    scaling_adjustment          = 1
  }
}

resource "aws_cloudwatch_metric_alarm" "backlog" {
  alarm_name          = "backlog"
  comparison_operator = "GreaterThanThreshold"
  threshold           = 100
  evaluation_periods  = 2
  alarm_actions       = [aws_autoscaling_policy.grow.arn]
  tags                = { team = "shop" }

  metric_query {
    id          = "orders"
    return_data = true
    metric {
      namespace   = "shop"
      metric_name = "Backlog"
      stat        = "Maximum"
      period      = 60
    }
  }
}
